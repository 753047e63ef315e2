"""`speakerd identify` and `speakerd verify`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from ..config.errors import SpeakerdError
from ..config.messages import Claim, speaker_id
from ..config.settings import Settings
from ..dsp.files import Recording, expand_folders, read_recording
from ..models.bank import Bank
from ..models.engine import Engine
from ..models.report import Report, recognise
from ..models.scorer import Scorer, load_voiceprints
from ..models.store import load_model
from .board import describe
from .terminal import complain, say, say_json, track

_BATCH_SAMPLES = 4_000_000
_BATCH_FILES = 64


def load_engine(settings: Settings) -> Engine:
    with Bank(settings.bank) as bank:
        model = load_model(settings.recogniser, settings.model)
        return Engine(
            Scorer(
                model, load_voiceprints(bank, model, lambda ids: track(ids, "making voiceprints", len(ids)))
            )
        )


def read_in_batches(files: Iterable[Path]) -> Iterator[list[tuple[str, Recording]]]:
    """A file that cannot be read is named, and left out."""
    batch: list[tuple[str, Recording]] = []
    for file in files:
        try:
            batch.append((str(file), read_recording(file)))
        except SpeakerdError as error:
            complain(error)
        if len(batch) == _BATCH_FILES or sum(len(each.samples) for _, each in batch) > _BATCH_SAMPLES:
            yield batch
            batch = []
    yield batch


def _print(file: str, report: Report) -> None:
    summary = report.summary()
    score = "" if summary["score"] is None else f"score {summary['score']:.1f}, "
    say(f"{file}: {summary['speaker'] or summary['decision']} ({score}{summary['speech_s']:.1f} s of speech)")
    if len({turn.speaker for turn in report.turns}) > 1:
        for turn in report.turns:
            say(f"  {turn.start_s:6.1f} to {turn.end_s:6.1f} s  {describe(turn)}")
    for speaker, ratio in sorted(summary.get("scores", {}).items(), key=lambda item: -item[1]):
        say(f"  {ratio:6.1f}  {speaker}")


def identify_files(paths: Sequence[Path], settings: Settings, *, as_json: bool, all_scores: bool) -> int:
    files, engine, done = expand_folders(paths), load_engine(settings), 0
    for batch in read_in_batches(track(files, "identifying", len(files))):
        for (file, _), report in zip(
            batch, recognise(batch, engine, settings, every_claim=all_scores), strict=True
        ):
            if as_json:
                say_json({"file": file} | report.summary())
            else:
                _print(file, report)
        done += len(batch)
    return 0 if done == len(files) else 2


def verify_file(speaker: str, file: Path, settings: Settings, *, as_json: bool) -> int:
    claim, recording = Claim(speaker_id(speaker)), read_recording(file)
    verification = recognise([(str(file), recording)], load_engine(settings), settings, claim=claim)[
        0
    ].verification
    if as_json:
        say_json({"file": str(file)} | asdict(verification))
    else:
        say(f"{file}: {describe(verification)}")
    return 0 if verification.decision == "accept" else 1
