"""Enrols one speaker from files, folders and arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..config.errors import SpeakerdError
from ..config.messages import speaker_id
from ..dsp.audio.files import expand_folders, read_recording
from ..models.bank.enrolment import LONGEST_RECORDING_S, Prepared, add_speech, assess, prepare
from ..models.bank.store import Store
from ..models.scoring.model import Model
from .audio import Source

_FAULTS_SHOWN = 3


@dataclass(frozen=True)
class Enrolment:
    """What was added to the bank."""

    speaker: str
    speech_s: float
    snr_db: float
    clipped: float  # the share of samples at the peak
    warnings: list[str]
    left_out: list[str]  # why each recording that could not be used was not


@dataclass(frozen=True)
class Enroller:
    store: Store
    model: Model
    channel: int | None
    groups: Sequence[str]
    replaces: bool
    needs_all: bool  # whether one bad recording stops the enrolment

    def _speech_in(self, source: Source) -> Prepared:
        if isinstance(source, Path):
            name, recording = str(source), read_recording(source, self.channel, LONGEST_RECORDING_S)
        else:
            name, recording = (
                "the recording",
                replace(source, samples=source.samples[: LONGEST_RECORDING_S * source.rate]),
            )
        if not (speech := prepare(recording, self.model)):
            raise SpeakerdError(f"no speech was found in {name}")
        return speech

    def _prepare(self, sources: Sequence[Source]) -> tuple[list[Prepared], list[str]]:
        """Also gives the faults of the recordings that were left out."""
        prepared, faults = [], []
        for given in sources:
            for source in expand_folders([given]) if isinstance(given, Path) else [given]:
                try:
                    prepared.append(self._speech_in(source))
                except SpeakerdError as error:
                    faults.append(str(error))
        return prepared, faults

    def enrol(self, name: str, sources: Sequence[Source]) -> Enrolment | SpeakerdError:
        """After an error, the bank is untouched."""
        try:
            self.store.check_consent(speaker := speaker_id(name))
            prepared, faults = self._prepare(sources)
            # What a replacement throws away cannot be had back, so all that takes its place must be there.
            if faults and (self.needs_all or self.replaces or not prepared):
                more = len(faults) - _FAULTS_SHOWN
                raise SpeakerdError("; ".join(faults[:_FAULTS_SHOWN]) + f"; and {more} more" * (more > 0))
            found = assess(prepared, [] if self.replaces else self.store.clips(speaker), self.model)
            clips = [each.clip for each in prepared]
            add_speech(speaker, clips, self.model, self.store, self.groups, replace=self.replaces)
        except SpeakerdError as error:
            return SpeakerdError(f"{name} was not enrolled: {error}")
        return Enrolment(speaker, **vars(found), left_out=faults)
