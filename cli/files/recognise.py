"""`speakerd identify` and `speakerd verify`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ...config.errors import SpeakerdError
from ...dsp.audio.files import expand_folders
from ...library.bank import Bank
from ...models.streaming.files import Recognition, recognition_json
from ..board import describe, explanation
from ..terminal import complain, say, say_json
lazy from ...evaluation.timeline import draw_timeline


def _print(file: Path, result: Recognition) -> None:
    details = [] if result.score is None else [f"score {result.score:.1f}"]
    details += [f"{result.speech_s:.1f} s of speech", *explanation(result)]
    say(f"{file}: {result.speaker or result.decision} ({', '.join(details)})")
    if len({turn.speaker for turn in result.turns}) > 1:
        for turn in result.turns:
            say(f"  {turn.start_s:6.1f} to {turn.end_s:6.1f} s  {describe(turn)}")
    for speaker, llr in sorted((result.scores or {}).items(), key=lambda item: -item[1]):
        say(f"  {llr:6.1f}  {speaker}")


def _show(file: Path, result: Recognition | SpeakerdError, *, as_json: bool) -> int:
    if isinstance(result, SpeakerdError):
        complain(result)
        return 2
    if as_json:
        say_json({"file": str(file)} | recognition_json(result))
    else:
        _print(file, result)
    return 0


def identify_files(
    bank: Bank,
    paths: Sequence[Path],
    feed: str,
    channel: int | None,
    plot: Path | None,
    *,
    all_scores: bool,
    as_json: bool,
) -> int:
    files = expand_folders(paths)
    if plot:
        if len(files) != 1:
            raise SpeakerdError("--plot draws one file; name just one")
        result = draw_timeline(files[0], bank.scorer(), feed, channel, plot, all_scores=all_scores)
        return _show(files[0], result, as_json=as_json)
    results = bank.identify_all(files, channel=channel, feed=feed, all_scores=all_scores)
    return max(_show(file, result, as_json=as_json) for file, result in zip(files, results, strict=True))


def verify_file(
    bank: Bank, speaker: str, file: Path, feed: str, channel: int | None, *, as_json: bool
) -> int:
    verification = bank.verify(speaker, file, channel=channel, feed=feed)
    if as_json:
        say_json({"file": str(file)} | asdict(verification))
    else:
        say(f"{file}: {describe(verification)}")
    return 0 if verification.decision == "accept" else 1
