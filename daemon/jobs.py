"""What the worker process is asked to do, where no one method of the bank does it."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..config.errors import SpeakerdError, TooLargeError
from ..config.records import Enrolment
from ..dsp.audio.files import Recording, names_audio, read_pieces
from ..library.bank import Bank
from ..models.bank.store import Store
from ..models.bank.transfer import export_bank
from ..models.bank.voiceprints import remake_voiceprint

LONGEST_UPLOAD_S = 600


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


def with_upload[T](
    bank: Bank, audio: bytes, name: str, job: Callable[..., T], /, *before: str, **options: Any
) -> T:
    """Runs a method of the bank on an upload, in a file that has no name and so cannot outlive the process.

    `name` is what errors call it, and its suffix tells the format of audio that has no header.
    """
    with tempfile.TemporaryFile() as file, tempfile.TemporaryDirectory() as folder:
        file.write(audio)
        file.flush()
        path = Path(folder, f"upload{Path(name).suffix if names_audio(Path(name)) else ''}")
        path.symlink_to(f"/proc/self/fd/{file.fileno()}")
        try:
            seconds = 0.0
            for piece in read_pieces(path, options.get("channel") or 1):
                if (seconds := seconds + len(piece.samples) / piece.rate) > LONGEST_UPLOAD_S:
                    raise TooLargeError(f"{name} is over the limit of {LONGEST_UPLOAD_S} s", cause="too_long")
            return job(bank, *before, path, **options)
        except SpeakerdError as error:
            raise type(error)(str(error).replace(str(path), name), cause=error.cause) from None


def export(bank: Bank, file: Path) -> None:
    export_bank(bank.settings.bank, file)
