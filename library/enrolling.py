"""Enrols one speaker from files, folders and arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..config.errors import RefusedError, SpeakerdError, printable
from ..config.messages import speaker_id
from ..config.records import Details, Enrolment, Match, Quality
from ..config.settings import Settings
from ..dsp.audio.files import expand_folders, read_recording
from ..models.bank.clip import (
    CLIPPED_SHARE,
    LEAST_SPEECH_S,
    MAX_SPEECH_S,
    NOISY_DB,
    Clip,
    merge_clips,
    standing,
    total_s,
)
from ..models.bank.enrolment.appraisal import AMPLE_SPEECH_S, find_matches, measure_quality
from ..models.bank.enrolment.examiner import Examiner
from ..models.bank.enrolment.preparation import LONGEST_RECORDING_S, Prepared, analysed, prepare
from ..models.bank.enrolment.screening import Screening
from ..models.bank.store import Store
from ..models.bank.voiceprints import voiceprints_for
from ..models.scoring.model import Model
from ..models.scoring.scorer import Scorer
from .audio import Source

_FAULTS_SHOWN = 3


@dataclass(frozen=True, kw_only=True)
class Enroller:
    store: Store
    settings: Settings
    model: Model
    screening_model: Model
    examiner_for: Callable[[str], Examiner]  # with that model, and the bank as it stands
    channel: int | None
    groups: Sequence[str]
    tenant: str | None
    details: Details
    source: str | None  # what to call the recordings, in place of their file names
    replaces: bool
    is_forced: bool
    needs_all: bool  # whether one bad recording stops the enrolment

    def _speech_in(self, source: Source) -> Prepared:
        if isinstance(source, Path):
            name, label = str(source), printable(source.name)
            recording = read_recording(source, self.channel, LONGEST_RECORDING_S)
        else:
            name, label = "the recording", "array"
            recording = replace(source, samples=source.samples[: LONGEST_RECORDING_S * source.rate])
        if not (speech := prepare(recording, self.screening_model, self.source or label)):
            raise SpeakerdError(f"no speech was found in {name}", cause="no_speech")
        return speech

    def _prepare(self, sources: Sequence[Source]) -> tuple[list[Prepared], list[SpeakerdError]]:
        """As much as the bank would keep, and the faults of the recordings that were left out."""
        prepared, faults = list[Prepared](), []
        for given in sources:
            for source in expand_folders([given]) if isinstance(given, Path) else [given]:
                try:
                    prepared.append(self._speech_in(source))
                except SpeakerdError as error:
                    faults.append(error)
                while sum(each.speech_s for each in prepared[1:]) >= MAX_SPEECH_S:
                    del prepared[0]
        return prepared, faults

    def _screen(self, speaker: str, prepared: list[Prepared], earlier: Sequence[Clip]) -> Screening:
        examiner = self.examiner_for(speaker)
        screening = Screening(speaker, prepared, examiner)
        screening.drop_copies(known := [analysed(each.recording(), examiner.model) for each in earlier])
        if not self.is_forced:
            screening.keep_dominant_voice()
            screening.check_is_speaker(known)
            for watchlist in sorted(
                self.settings.watchlists_for({*self.store.groups_of(speaker), *self.groups})
            ):
                screening.check_not_listed(watchlist)
        return screening

    def _store(self, speaker: str, prepared: list[Prepared]) -> tuple[Screening, list[Clip]]:
        """Speech and voiceprint go in together, so that a running daemon never sees one without the other."""
        while True:
            before = self.store.clips(speaker)
            if self.tenant and self.store.has(speaker) and self.tenant not in self.store.groups_of(speaker):
                raise RefusedError("that id belongs to a speaker outside this feed's group", cause="id_taken")
            earlier = [] if self.replaces else before
            screening = self._screen(speaker, prepared, earlier)
            clips = merge_clips(earlier, [each.clip for each in screening.speech])
            if total_s(clips) < LEAST_SPEECH_S <= total_s(before):
                raise RefusedError(
                    f"only {total_s(clips):.1f} s of speech, and {LEAST_SPEECH_S:.0f} s is the least that "
                    "can replace an enrolment; give more, or forget the speaker first",
                    cause="too_little_speech",
                )
            event = "replaced" if self.replaces and before else "forced" if self.is_forced else "enrolled"
            voiceprints = voiceprints_for(clips, self.model)
            if self.store.put(
                speaker, clips, voiceprints, self.groups, instead_of=before, details=self.details, event=event
            ):
                return screening, clips

    def enrol(self, name: str, sources: Sequence[Source]) -> Enrolment | SpeakerdError:
        """After an error, the bank is untouched. The result has not been appraised yet."""
        try:
            self.store.check_consent(speaker := speaker_id(name))
            prepared, faults = self._prepare(sources)
            # What a replacement throws away cannot be had back, so all that takes its place must be there.
            is_missing = self.replaces and any(isinstance(each, Path) for each in sources)
            if faults and (self.needs_all or is_missing or not prepared):
                more = len(faults) - _FAULTS_SHOWN
                text = "; ".join(map(str, faults[:_FAULTS_SHOWN])) + f"; and {more} more" * (more > 0)
                raise SpeakerdError(text, cause=faults[0].cause)
            if not prepared:
                raise SpeakerdError("no speech was found", cause="no_speech")
            screening, clips = self._store(speaker, prepared)
        except SpeakerdError as error:
            return error.within(f"{name} was not enrolled")
        sounds = [(each.snr_db or 0, each.clipped or 0) for each in prepared]
        snr_db, clipped = np.average(sounds, 0, [each.speech_s for each in prepared]).tolist()
        state, progress = standing(total_s(clips))
        findings = {
            f"little speech: add more, up to {AMPLE_SPEECH_S:.0f} s at least": total_s(clips)
            < AMPLE_SPEECH_S,
            "noisy: a quieter recording will be recognised better": snr_db < NOISY_DB,
            "clipped: record at a lower level": clipped > CLIPPED_SHARE,
        }
        return Enrolment(
            speaker=speaker,
            speech_s=round(sum(each.speech_s for each in screening.speech), 2),
            total_s=round(total_s(clips), 2),
            state=state,
            progress=progress,
            snr_db=round(snr_db, 1),
            clipped=round(clipped, 5),
            warnings=[warning for warning, applies in findings.items() if applies] + screening.warnings,
            left_out=list(map(str, faults)),
        )


def appraise(
    speaker: str, store: Store, examiner: Examiner, scorer: Scorer
) -> tuple[Quality | None, list[Match]]:
    """Both depend on who else is in the bank. The quality is stored with the speaker."""
    clips = store.clips(speaker)
    speech = [analysed(each.recording(), examiner.model) for each in clips]
    if quality := measure_quality(speaker, clips, speech, examiner):
        store.set_quality(speaker, quality.grade)
    return quality, find_matches(speaker, speech, examiner, scorer)
