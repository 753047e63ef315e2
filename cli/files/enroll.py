"""`speakerd enroll`."""

import asyncio
import contextlib
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...config.errors import SpeakerdError
from ...config.messages import speaker_id
from ...config.settings import Settings
from ...dsp.audio.files import Recording, expand_folders, read_recording, subfolders
from ...dsp.recorder import Recorder
from ...models.bank.enrolment import (
    LONGEST_RECORDING_S,
    Assessment,
    Prepared,
    add_speech,
    assess,
    find_twin,
    prepare,
)
from ...models.bank.store import Bank
from ...models.parallel import in_parallel
from ...models.scoring.model import load_model
from ..bank.upkeep import scorer_for
from ..terminal import complain, progress_bar, say, track
lazy from ...daemon.feeds.microphone import listen

type Sources = Sequence[Path | Recording]

_WANTED_SPEECH_S = 20
_METER_RANGE_DB = 60


def speakers_in(folder: Path) -> list[tuple[str, Sources]]:
    if not (found := subfolders(folder)):
        fault = "holds no folders" if folder.is_dir() else "is not a folder"
        raise SpeakerdError(f"{folder} {fault}; give one with a folder for each speaker, named for them")
    return [(each.name, [each]) for each in found]


class Enrolling:
    def __init__(
        self,
        settings: Settings,
        replace: bool = False,
        groups: Sequence[str] = (),
        channel: int | None = None,
    ) -> None:
        self.settings, self.channel, self.model = settings, channel, load_model(settings)
        self._replace, self._groups = replace, [speaker_id(group) for group in groups]

    def _speech_in(self, source: Path | Recording) -> Prepared:
        name = "the recording"
        if isinstance(source, Path):
            name, source = str(source), read_recording(source, self.channel, LONGEST_RECORDING_S)
        if not (speech := prepare(source, self.model)):
            raise SpeakerdError(f"no speech was found in {name}")
        return speech

    def _prepare(self, sources: Sources) -> tuple[list[Prepared], list[str]]:
        """Also gives the faults of the files that were left out."""
        prepared, faults = [], []
        for given in sources:
            for source in expand_folders([given]) if isinstance(given, Path) else [given]:
                try:
                    prepared.append(self._speech_in(source))
                except SpeakerdError as error:
                    faults.append(str(error))
        return prepared, faults

    def _enrol(self, speaker: str, sources: Sources, bank: Bank) -> tuple[Assessment | None, list[str]]:
        """Without an assessment, the bank is untouched."""
        try:
            bank.check_consent(speaker := speaker_id(speaker))
            prepared, faults = self._prepare(sources)
            # What --replace throws away cannot be had back, so all that takes its place must be there.
            if faults and (self._replace or not prepared):
                raise SpeakerdError(
                    "; ".join(faults[:3]) + f"; and {len(faults) - 3} more" * (len(faults) > 3)
                )
            found = assess(prepared, [] if self._replace else bank.clips(speaker), self.model)
            add_speech(
                speaker,
                [each.clip for each in prepared],
                self.model,
                bank,
                self._groups,
                replace=self._replace,
            )
        except SpeakerdError as error:
            return None, [f"{speaker} was not enrolled: {error}"]
        return found, faults

    def run(self, speakers: Sequence[tuple[str, Sources]]) -> int:
        merged = defaultdict[str, list[Path | Recording]](list)  # two folders may spell one name in two ways
        for name, sources in speakers:
            merged[unicodedata.normalize("NFC", name).strip()] += sources
        enrolled, status = [], 0
        with Bank(self.settings.bank, create=True) as bank:
            results = in_parallel(
                lambda name: self._enrol(name, merged[name], bank), list(merged), "enrolling", track
            )
            for name, (found, faults) in zip(merged, results, strict=True):
                if found:
                    enrolled.append(name)
                    sound = f"SNR {found.snr_db:.0f} dB, {found.clipped:.1%} clipped"
                    say(f"enrolled {name}: {found.speech_s:.1f} s of speech, {sound}")
                for line in [
                    f"warning: {name}: {each}" for each in (found.warnings if found else [])
                ] + faults:
                    complain(line)
                status = 2 if faults else status
            if enrolled:
                self._warn_of_twins(enrolled, bank)
        return status

    def _warn_of_twins(self, enrolled: Sequence[str], bank: Bank) -> None:
        scorer = scorer_for(bank, self.model, self.settings.model_copy(update={"feed": {}}))
        twins = in_parallel(
            lambda name: find_twin(name, bank.clips(name), scorer), enrolled, "comparing", track
        )
        for speaker, twin in zip(enrolled, twins, strict=True):
            if twin:
                complain(f"warning: {speaker}: this voice seems to be enrolled as {twin} too")


def record(speaker: str, device: str, enrolling: Enrolling) -> Recording:
    """From a microphone, until there is enough speech."""
    with Bank(enrolling.settings.bank, create=True) as bank:
        bank.check_consent(speaker_id(speaker))  # before anyone is recorded
    recorder = Recorder(enrolling.model.recogniser.gate, _WANTED_SPEECH_S)

    async def capture() -> None:
        with progress_bar(counts=False) as progress:
            speech, level = progress.add_task("speech", total=_WANTED_SPEECH_S), progress.add_task("level")
            async with contextlib.aclosing(listen(device, enrolling.channel)) as pieces:
                async for source, data in pieces:
                    recorder.write(source, data)
                    peak_db = 20 * np.log10(np.abs(source.decode(data)).max(initial=0) + 1e-5)
                    meter = f"level {peak_db:4.0f} dB{' too loud' if peak_db > -0.5 else '':9}"
                    progress.update(
                        level,
                        completed=max(0, 99 * (1 + float(peak_db) / _METER_RANGE_DB)),
                        description=meter,
                    )
                    heard = f"speech {recorder.speech_s:4.1f} of {_WANTED_SPEECH_S} s"
                    progress.update(speech, completed=recorder.speech_s, description=heard)
                    if recorder.is_done:
                        break

    say(f"Speak as you usually do, about anything, for {_WANTED_SPEECH_S} s.")
    asyncio.run(capture())
    return recorder.recordings()[0]
