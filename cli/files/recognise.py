"""`speakerd identify` and `speakerd verify`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ...config.errors import SpeakerdError
from ...config.messages import Claim, speaker_id
from ...config.settings import Settings
from ...config.topics import check_level
from ...dsp.audio.files import expand_folders, read_pieces
from ...models.bank.store import Bank
from ...models.parallel import in_parallel
from ...models.scoring.model import load_model
from ...models.streaming.engine import Engine
from ...models.streaming.files import Report, run_reports
from ..bank.upkeep import scorer_for
from ..board import describe
from ..terminal import complain, say, say_json, track
lazy from ...evaluation.timeline import Timeline

_BATCH_FILES = 32


def load_engine(settings: Settings) -> Engine:
    with Bank(settings.bank) as bank:
        return Engine(scorer_for(bank, load_model(settings), settings))


def _print(file: Path, report: Report) -> None:
    summary = report.summary()
    score = "" if summary["score"] is None else f"score {summary['score']:.1f}, "
    say(f"{file}: {summary['speaker'] or summary['decision']} ({score}{summary['speech_s']:.1f} s of speech)")
    if len({turn.speaker for turn in report.turns}) > 1:
        for turn in report.turns:
            say(f"  {turn.start_s:6.1f} to {turn.end_s:6.1f} s  {describe(turn)}")
    for speaker, ratio in sorted(summary.get("scores", {}).items(), key=lambda item: -item[1]):
        say(f"  {ratio:6.1f}  {speaker}")


class Recognising:
    def __init__(self, settings: Settings, feed: str, channel: int | None, as_json: bool) -> None:
        self._settings, self._feed, self._as_json = settings, check_level(feed, "a feed"), as_json
        self._channel = channel or settings.rules(feed).channel
        self._engine = load_engine(settings)

    def _run(self, reports: list[Report], files: Sequence[Path]) -> list[tuple[Path, Report]]:
        run_reports(reports, [read_pieces(file, self._channel) for file in files], self._engine)
        return list(zip(files, reports, strict=True))

    def _report(self, *, every_claim: bool = False) -> Report:
        return Report("recording", self._engine, self._settings, self._feed, every_claim=every_claim)

    def _show(self, file: Path, report: Report) -> int:
        if report.error:
            complain(report.error)
            return 2
        if self._as_json:
            say_json({"file": str(file)} | report.summary())
        else:
            _print(file, report)
        return 0

    def identify(self, paths: Sequence[Path], plot: Path | None, *, all_scores: bool) -> int:
        files = expand_folders(paths)
        if self._settings.rules(self._feed).verify_only:
            raise SpeakerdError(
                f"the feed {self._feed!r} is verify_only; use `speakerd verify`, or another --feed"
            )
        if plot:
            return self._plot(files, plot, all_scores=all_scores)

        def run(start: int) -> list[tuple[Path, Report]]:
            batch = files[start : start + _BATCH_FILES]
            return self._run([self._report(every_claim=all_scores) for _ in batch], batch)

        batches = in_parallel(run, range(0, len(files), _BATCH_FILES), "identifying", track)
        return max(self._show(*each) for batch in batches for each in batch)

    def _plot(self, files: Sequence[Path], plot: Path, *, all_scores: bool) -> int:
        if len(files) != 1:
            raise SpeakerdError("--plot draws one file; name just one")
        timeline = Timeline(self._engine, self._settings, self._feed, every_claim=all_scores)
        if not (status := self._show(*self._run([timeline], files)[0])):
            timeline.draw(files[0].name, plot)
        return status

    def verify(self, speaker: str, file: Path) -> int:
        report = self._report()
        self._engine.claim([(report, Claim(speaker_id(speaker)))])
        self._run([report], [file])
        if report.error:
            raise report.error
        if self._as_json:
            say_json({"file": str(file)} | asdict(report.verification))
        else:
            say(f"{file}: {describe(report.verification)}")
        return 0 if report.verification.decision == "accept" else 1
