"""Enrolment in another process, so that no stream waits for it."""

import asyncio
import pickle
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ..config.errors import SpeakerdError
from ..config.messages import Enroll
from ..config.settings import Settings
from ..dsp.audio.files import Recording
from ..models.bank.enrolment import (
    TWO_PEOPLE,
    Assessment,
    add_speech,
    assess,
    find_twin,
    prepare,
    twin_warning,
)
from ..models.bank.store import Store
from ..models.bank.voiceprints import read_gallery, remake_voiceprint
from ..models.scoring.model import load_model
from ..models.scoring.scorer import Scorer
from .child import child_process


def remake(settings: Settings, speakers: Sequence[str]) -> list[str]:
    """Gives the faults."""
    model, faults = load_model(settings), []
    with Store(settings.bank) as bank:
        for speaker in speakers:
            try:
                remake_voiceprint(bank, model, speaker)
            except SpeakerdError as error:
                faults.append(str(error))
    return faults


def enrol(settings: Settings, command: Enroll, recordings: Sequence[Recording]) -> Assessment:
    """The speaker joins the feed's group. Nobody checks a stream by ear, so two voices are refused."""
    model, speaker, group = load_model(settings), command.speaker, settings.rules(command.feed).group
    prepared = [speech for each in recordings if (speech := prepare(each, model))]
    with Store(settings.bank) as bank:
        earlier = bank.clips(speaker)
        if group and earlier and speaker not in bank.groups().get(group, ()):
            raise SpeakerdError("that id belongs to a speaker outside this feed's group")
        found = assess(prepared, [] if command.replace else earlier, model)
        if TWO_PEOPLE in found.warnings:
            raise SpeakerdError(TWO_PEOPLE)
        clips = [each.clip for each in prepared]
        add_speech(speaker, clips, model, bank, [group] if group else [], replace=command.replace)
        scorer = Scorer(model, read_gallery(bank, model), settings)
    if twin := find_twin(speaker, clips, scorer, scorer.candidates(command.feed)):
        found.warnings.append(twin_warning(twin))
    return found


async def run[T](job: Callable[..., T], *arguments: Any) -> T:
    """Unlike a process pool's, this child can be killed at once when the daemon stops."""
    async with child_process(__name__, stdin=asyncio.subprocess.PIPE) as child:
        output, _ = await child.communicate(pickle.dumps((job, arguments)))
    if child.returncode:
        raise SpeakerdError("the enrolment process died")
    result: T | SpeakerdError = pickle.loads(output)
    if isinstance(result, SpeakerdError):
        raise result
    return result


def _main() -> None:
    job, arguments = pickle.load(sys.stdin.buffer)
    try:
        result = job(*arguments)
    except SpeakerdError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    _main()
