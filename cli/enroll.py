"""`speakerd enroll`."""

import asyncio
import contextlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..config.errors import SpeakerdError
from ..config.messages import speaker_id
from ..config.settings import Settings
from ..daemon.microphone import listen
from ..dsp import listener
from ..dsp.files import Recording, expand_folders, read_recording
from ..dsp.types import FRAMES_PER_SECOND
from ..models.bank import Bank
from ..models.enrolment import Assessment, assess, find_twin, prepare
from ..models.scorer import Scorer, load_voiceprints, make_voiceprint
from ..models.store import Model, load_model
from .terminal import complain, progress_bar, say, track

Sources = Sequence[Path | Recording]

_WANTED_SPEECH_S = 20
_LONGEST_RECORDING_S = 90


def speakers_in(folder: Path) -> list[tuple[str, Sources]]:
    if not (found := sorted(folder.glob("[!.]*/"))):
        raise SpeakerdError(f"{folder} holds no folders; give each speaker one, named for them")
    return [(each.name, [each]) for each in found]


def record(device: str, settings: Settings) -> Recording:
    """From a microphone, until there is enough speech."""
    gate = load_model(settings.recogniser, settings.model).gate

    async def capture() -> Recording:
        ear, audio, speech_s = listener.Listener(FRAMES_PER_SECOND), bytearray(), 0.0
        with progress_bar() as progress:
            task = progress.add_task("seconds of speech", total=_WANTED_SPEECH_S)
            async with contextlib.aclosing(listen(device)) as pieces:
                async for source, data in pieces:
                    audio += data
                    ear.write(source, data)
                    speech_s += sum(cut.frames for _, cut in listener.listen([ear], gate)) / FRAMES_PER_SECOND
                    progress.update(task, completed=speech_s)
                    if speech_s >= _WANTED_SPEECH_S or ear.received_s >= _LONGEST_RECORDING_S:
                        break
        return Recording(source.decode(audio[: len(audio) // 2 * 2]), source.rate)

    say(f"Speak as you usually do, about anything, for {_WANTED_SPEECH_S} s.")
    return asyncio.run(capture())


def _enrol(
    speaker: str, sources: Sources, model: Model, path: Path, *, replace: bool
) -> tuple[Assessment, list[str]]:
    """Gives the faults of the files that were left out. The bank is untouched if this raises."""
    prepared, faults = [], []
    for source in (
        each
        for given in sources
        for each in (expand_folders([given]) if isinstance(given, Path) else [given])
    ):
        try:
            if speech := prepare(read_recording(source) if isinstance(source, Path) else source, model):
                prepared.append(speech)
            else:
                faults.append(
                    f"no speech was found in {source if isinstance(source, Path) else 'the recording'}"
                )
        except SpeakerdError as error:
            faults.append(str(error))
    if faults and (replace or not prepared):
        raise SpeakerdError("; ".join(faults[:3]) + f"; and {len(faults) - 3} more" * (len(faults) > 3))
    earlier_s = 0.0
    if path.exists() and not replace:
        with Bank(path) as bank:
            earlier_s = sum(clip.speech_s for clip in bank.clips(speaker))
    assessment = assess(prepared, earlier_s, model)
    with Bank(path, create=True) as bank:
        bank.add(speaker, [each.clip for each in prepared], replace=replace)
        make_voiceprint(bank, model, speaker)
    return assessment, faults


def enrol_speakers(speakers: Sequence[tuple[str, Sources]], settings: Settings, *, replace: bool) -> int:
    model, enrolled, status = load_model(settings.recogniser, settings.model), [], 0
    if settings.bank.exists():
        with Bank(settings.bank):
            pass  # a bad bank is one error, not one for each speaker
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        jobs = [
            pool.submit(
                lambda n, s: _enrol(speaker_id(n), s, model, settings.bank, replace=replace), name, sources
            )
            for name, sources in speakers
        ]
        for (name, _), job in track(zip(speakers, jobs, strict=True), "enrolling", len(jobs)):
            try:
                found, faults = job.result()
            except SpeakerdError as error:
                faults = [f"{name} was not enrolled: {error}"]
            else:
                enrolled.append(speaker_id(name))
                sound = f"SNR {found.snr_db:.0f} dB, {found.clipped:.1%} clipped"
                say(f"enrolled {name}: {found.speech_s:.1f} s of speech, {sound}")
                for warning in found.warnings:
                    complain(f"warning: {name}: {warning}")
            for fault in faults:
                complain(fault)
                status = 2
    finally:
        pool.shutdown(cancel_futures=True)
    if enrolled:
        _warn_of_twins(enrolled, model, settings.bank)
    return status


def _warn_of_twins(enrolled: Sequence[str], model: Model, path: Path) -> None:
    with Bank(path) as bank:
        scorer = Scorer(
            model, load_voiceprints(bank, model, lambda ids: track(ids, "making voiceprints", len(ids)))
        )
        for speaker in track(enrolled, "comparing", len(enrolled)):
            if twin := find_twin(speaker, bank.clips(speaker), scorer):
                complain(f"warning: {speaker}: this voice seems to be enrolled as {twin} too")
