"""`speakerd enroll`."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...config.errors import SpeakerdError
from ...config.messages import speaker_id
from ...config.settings import Settings
from ...dsp.audio.files import Recording, subfolders
from ...dsp.recorder import Recorder
from ...library.audio import Audio
from ...library.bank import Bank
from ...models.bank.enrolment import (
    twin_warning,
)
from ...models.bank.store import Store
from ...models.scoring.model import load_model
from ..terminal import complain, progress_bar, say
lazy from ...daemon.feeds.microphone import listen

_WANTED_SPEECH_S = 20
_METER_RANGE_DB = 60


def speakers_in(folder: Path) -> dict[str, Sequence[Audio]]:
    if not (found := subfolders(folder)):
        fault = "holds no folders" if folder.is_dir() else "is not a folder"
        raise SpeakerdError(f"{folder} {fault}; give one with a folder for each speaker, named for them")
    return {each.name: [each] for each in found}


def enroll_speakers(bank: Bank, speakers: Mapping[str, Sequence[Audio]], **options: Any) -> int:
    """`options` are those of `Bank.enroll_all`."""
    enrolled, status = [], 0
    for result in bank.enroll_all(speakers, **options):
        if isinstance(result, SpeakerdError):
            complain(result)
            status = 2
            continue
        enrolled.append(result.speaker)
        sound = f"SNR {result.snr_db:.0f} dB, {result.clipped:.1%} clipped"
        say(f"enrolled {result.speaker}: {result.speech_s:.1f} s of speech, {sound}")
        for line in [f"warning: {result.speaker}: {each}" for each in result.warnings] + result.left_out:
            complain(line)
        status = 2 if result.left_out else status
    for speaker, twin in bank.twins(enrolled).items() if enrolled else ():
        complain(f"warning: {speaker}: {twin_warning(twin)}")
    return status


def record(speaker: str, device: str, channel: int | None, settings: Settings) -> Recording:
    """From a microphone, until there is enough speech."""
    with Store(settings.bank) as store:
        store.check_consent(speaker_id(speaker))  # before anyone is recorded
    recorder = Recorder(load_model(settings).recogniser.gate, _WANTED_SPEECH_S)

    async def capture() -> None:
        with progress_bar(counts=False) as progress:
            speech, level = progress.add_task("speech", total=_WANTED_SPEECH_S), progress.add_task("level")
            async with contextlib.aclosing(listen(device, channel)) as pieces:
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
