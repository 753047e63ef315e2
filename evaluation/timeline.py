"""`speakerd identify --plot`: the speech, the scores over time and the decisions."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..config.errors import printable
from ..dsp.audio.files import Recording, read_pieces
from ..dsp.types import Floats
from ..models.decisions.decider import DecisionPoint
from ..models.decisions.outbox import Span, seconds
from ..models.decisions.thresholds import is_enough
from ..models.scoring.scorer import Scorer
from ..models.streaming.files import Recognition, Report, run_reports
from .charts import drawing

_SHOWN_SPEAKERS = 6
_PEAKS_PER_SECOND = 25


class Timeline(Report):
    def __init__(self, scorer: Scorer, feed: str, *, every_claim: bool) -> None:
        super().__init__(scorer, feed, every_claim=every_claim)
        self._peaks: list[Floats] = []
        self._points: list[tuple[Span, dict[str, float]]] = []

    def take(self, pieces: Iterable[Recording]) -> bool:
        def noted(piece: Recording) -> Recording:
            starts = np.arange(0, len(piece.samples), piece.rate / _PEAKS_PER_SECOND).astype(int)
            self._peaks.append(np.maximum.reduceat(np.abs(piece.samples), starts))
            return piece

        return super().take(map(noted, pieces))

    def on_decision(self, point: DecisionPoint) -> None:
        super().on_decision(point)
        speakers, llrs = point.turn.candidates.speakers, point.turn.scores.llr
        best = llrs.argsort()[-24:].tolist() if is_enough(point.turn) else []
        self._points.append((point.span, {speakers[at]: float(llrs[at]) for at in best}))

    def draw(self, title: str, path: Path) -> None:
        highest: dict[str, float] = {}
        for _, scores in self._points:
            highest |= {name: max(score, highest.get(name, score)) for name, score in scores.items()}
        shown = sorted(highest, key=lambda name: (name not in self.named, -highest[name]))
        colours = {name: f"C{at}" for at, name in enumerate(shown[: max(_SHOWN_SPEAKERS, len(self.named))])}
        with drawing(11, 5.5, path) as figure:
            wave, scores_axes = figure.subplots(2, sharex=True, height_ratios=[1, 2])
            peaks = np.concatenate(self._peaks)
            peaks, times = peaks / (peaks.max() + 1e-20), np.arange(len(peaks)) / _PEAKS_PER_SECOND
            wave.fill_between(times, -peaks, peaks, color="0.35", linewidth=0)
            wave.set(title=printable(title), yticks=[], ylim=(-1.05, 1.45), xlim=(0, max(times[-1], 1)))
            for turn in self.turns:
                for axes in (wave, scores_axes):
                    axes.axvspan(
                        turn.start_s,
                        turn.end_s,
                        color=colours.get(turn.speaker or "", "0.6"),
                        alpha=0.15,
                        lw=0,
                    )
                if turn.end_s - turn.start_s > times[-1] / 25:
                    wave.text(turn.start_s, 1.12, printable(turn.speaker or turn.decision), clip_on=True)
            lines = []
            for name, colour in colours.items():
                points, start = [], None
                for span, scores in self._points:
                    points += [(np.nan, np.nan)] * (span.start != start) + [
                        (seconds(span.end), scores.get(name, np.nan))
                    ]
                    start = span.start
                lines += scores_axes.plot(*zip(*points, strict=True), ".-", color=colour)
            scores_axes.axhline(0, color="grey", linewidth=0.5)
            scores_axes.set(xlabel="seconds", ylabel="the turn's log-likelihood ratio")
            if lines:
                figure.legend(
                    lines,
                    [f" {printable(name)}" for name in colours],
                    loc="outside right upper",
                    frameon=False,
                )


def draw_timeline(
    file: Path, scorer: Scorer, feed: str, channel: int | None, plot: Path, *, all_scores: bool
) -> Recognition:
    scorer.settings.check_gives_names(feed)
    timeline = Timeline(scorer, feed, every_claim=all_scores)
    run_reports([timeline], [read_pieces(file, channel or scorer.settings.rules(feed).channel)], scorer)
    if timeline.error:
        raise timeline.error
    timeline.draw(file.name, plot)
    return timeline.recognition()
