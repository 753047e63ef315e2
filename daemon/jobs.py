"""What the worker process is asked to do, where no one method of the bank does it."""

from collections.abc import Sequence
from typing import Any

from ..config.errors import SpeakerdError
from ..config.records import Enrolment
from ..dsp.audio.files import Recording
from ..library.bank import Bank
from ..models.bank.store import Store
from ..models.bank.voiceprints import remake_voiceprint


def make_voiceprints(bank: Bank, speakers: Sequence[str]) -> list[str]:
    """Gives the faults."""
    faults = []
    with Store(bank.settings.bank, check=False) as store:
        for speaker in speakers:
            try:
                remake_voiceprint(store, bank.model, speaker)
            except SpeakerdError as error:
                faults.append(str(error))
    return faults


def enrol_live(bank: Bank, /, speaker: str, recordings: Sequence[Recording], **options: Any) -> Enrolment:
    """An utterance that turns out to be no speech is passed over."""
    (result,) = bank.enroll_all({speaker: recordings}, **options)
    if isinstance(result, SpeakerdError):
        raise result
    return result
