"""`speakerd enroll`."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ...config.errors import SpeakerdError
from ...config.records import Enrolment
from ...dsp.audio.files import Recording, subfolders
from ...dsp.recorder import DirectRecorder
from ...library.audio import Audio
from ...library.bank import Bank
from ...models.bank.clip import LEAST_SPEECH_S
from ..terminal import complain, progress_bar, say, say_json
lazy from ...daemon.feeds.microphone import listen

_WANTED_SPEECH_S = 20
_METER_RANGE_DB = 60
_OPTIONS = {"several_voices": " (--force)", "different_voice": " (--replace, --force)"}


def speakers_in(folder: Path) -> dict[str, Sequence[Audio]]:
    if not (found := subfolders(folder)):
        fault = "holds no folders" if folder.is_dir() else "is not a folder"
        raise SpeakerdError(f"{folder} {fault}; give one with a folder for each speaker, named for them")
    return {each.name: [each] for each in found}


def _describe(result: Enrolment) -> str:
    sound = f"{result.speech_s:.1f} s of speech, SNR {result.snr_db:.0f} dB, {result.clipped:.1%} clipped"
    if result.state == "enrolling":
        needed = f"{result.total_s:.1f} of {LEAST_SPEECH_S:.0f} s so far"
        return f"enrolling {result.speaker}: {sound}; {needed}, so add more"
    quality = result.quality
    advice = f" ({quality.advice})" if quality and quality.grade == "fair" else ""
    return f"enrolled {result.speaker}: {sound}" + (f"; quality {quality.grade}{advice}" if quality else "")


def enroll_speakers(
    bank: Bank, speakers: Mapping[str, Sequence[Audio]], *, as_json: bool = False, **options: Any
) -> int:
    """`options` are those of `Bank.enroll_all`."""
    status = 0
    for result in bank.enroll_all(speakers, **options):
        if isinstance(result, SpeakerdError):
            complain(f"{result}{_OPTIONS.get(result.cause, '')}")
            status = 2
            continue
        if as_json:
            say_json(asdict(result))
        else:
            say(_describe(result))
            for warning in result.warnings + result.remarks:
                complain(f"warning: {result.speaker}: {warning}")
        for fault in result.left_out:
            complain(fault)
            status = 2
    return status


def record(speaker: str, device: str, channel: int | None, bank: Bank) -> list[Recording]:
    """From a microphone, until there is enough speech."""
    bank.check_consent(speaker)  # before anyone is recorded
    recorder = DirectRecorder(bank.model.recogniser.gate, _WANTED_SPEECH_S)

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
    return recorder.recordings()
