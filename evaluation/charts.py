"""Pictures of evaluations and studies."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtri

from ..config.errors import SpeakerdError
from .results import Results

TRUE, FALSE = "#1769aa", "#d95f02"
_STYLE: Any = {
    "text.parse_math": False,  # a speaker may be called $
    # matplotlib's own font has no Chinese, Japanese or Korean. It skips the others where they are absent.
    "font.family": ["DejaVu Sans", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "Droid Sans Fallback"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
}


@contextlib.contextmanager
def drawing(width: float, height: float, target: Path | io.StringIO) -> Iterator[Figure]:
    """Saved on leaving: a file by its suffix, or SVG text."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure((width, height), dpi=100)
        yield figure
        try:
            figure.savefig(target, format=(target.suffix[1:] or "png") if isinstance(target, Path) else "svg")
        except (OSError, ValueError) as error:
            raise SpeakerdError(f"cannot write the picture {target}: {error}") from error


def evaluation_charts(results: Results) -> dict[str, str]:
    """SVG by title."""
    titles = (
        "Detection error trade-off",
        "Scores",
        "Error against speech heard",
        "Accepts against speech heard",
    )
    det, scores, seconds, accepts = pictures = [io.StringIO() for _ in titles]
    with drawing(3.8, 3.4, det) as figure:
        axes, ticks = figure.subplots(), np.array([0.1, 0.5, 2, 5, 10, 20, 40])
        misses, false_accepts = (ndtri(each.clip(5e-4, 0.6)) for each in results.curve.errors())
        limits = (ndtri(4e-4), ndtri(0.5))
        axes.plot(limits, limits, ":", color="grey")
        axes.plot(false_accepts, misses, color=TRUE)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(ndtri(ticks / 100), [f"{tick:g}" for tick in ticks])
        axes.set(xlim=limits, ylim=limits, xlabel="false accepts, %", ylabel="misses, %")
        axes.grid(alpha=0.3)
    with drawing(3.8, 3.4, scores) as figure:
        axes, trials = figure.subplots(), results.trials
        bins = np.histogram_bin_edges(trials["score"], 50).tolist()
        for is_target, label, colour in ((False, "impostors", FALSE), (True, "true claims", TRUE)):
            axes.hist(
                trials["score"][trials["is_target"] == is_target],
                bins,
                density=True,
                alpha=0.6,
                label=label,
                color=colour,
            )
        axes.set(xlabel="log-likelihood ratio", yticks=[])
        axes.legend(frameon=False)
    with drawing(3.8, 3.4, seconds) as figure:
        axes, rows = figure.subplots(), results.by_seconds()
        axes.plot([row["seconds"] for row in rows], [100 * row["eer"] for row in rows], "o-", color=TRUE)
        axes.set(xlabel="seconds of speech", ylabel="equal error rate, %", xlim=(0, None), ylim=(0, None))
        axes.grid(alpha=0.3)
    with drawing(3.8, 3.4, accepts) as figure:
        axes, rows = figure.subplots(), results.accepted_by_seconds()
        axes.plot([row["seconds"] for row in rows], [100 * row["accepted"] for row in rows], "o-", color=TRUE)
        axes.set(xlabel="seconds of speech", ylabel="true claims accepted, %", xlim=(0, None), ylim=(0, 102))
        axes.grid(alpha=0.3)
    return {title: each.getvalue() for title, each in zip(titles, pictures, strict=True)}


def _heat_map(axes: Any, values: np.ndarray, rows: list[Any], columns: list[Any], **colours: Any) -> None:
    image = axes.imshow(values, aspect="auto", **colours)
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), rows)
    for (row, column), value in np.ndenumerate(values):
        text = f"{value:.0f}" if values.max() > 50 else f"{value:.1f}"
        axes.text(
            column, row, text, ha="center", va="center", size=7, color="w" if image.norm(value) > 0.6 else "k"
        )


def plot_conditions(study: dict[str, Any], path: Path) -> None:
    snrs, sessions = study["snrs_db"], list(study["tests"])
    with drawing(3.4 * len(sessions), 2.3 * len(study["pairs"]), path) as figure:
        for row, pair in zip(
            figure.subplots(len(study["pairs"]), len(sessions), squeeze=False), study["pairs"], strict=True
        ):
            for axes, session in zip(row, sessions, strict=True):
                values = np.array([*pair[session]["single"], pair[session]["reduced"], pair[session]["full"]])
                _heat_map(axes, values, [*snrs, "reduced", "full"], snrs, cmap="Blues", vmin=0, vmax=100)
                axes.set_title(f"{pair['trained']} → {pair['tested']}, {session.replace('_', ' ')}", size=8)
        figure.supxlabel("test SNR, dB (cells: % identified)")
        figure.supylabel("training SNR, dB")


def plot_features(study: dict[str, Any], path: Path) -> None:
    with drawing(10, 3.8, path) as figure:
        *maps, curves = figure.subplots(1, 3)
        values = np.array([list(row.values()) for row in study["eer"].values()])
        mismatches = list(study["threshold_transfer"])
        for at, (axes, title) in enumerate(
            zip(maps, ("EER %, five cohorts", "EER %, no cohort"), strict=True)
        ):
            _heat_map(
                axes,
                values[..., at],
                list(study["eer"]),
                mismatches,
                cmap="Oranges",
                vmin=0,
                vmax=values.max(),
            )
            axes.set(title=title, xlabel="mismatch (microphones simulated)")
            axes.tick_params("x", labelsize=7)
        sizes = study["eer_by_cohort_size"]
        for mismatch in mismatches:
            curves.plot(
                [int(size) for size in sizes], [row[mismatch] for row in sizes.values()], "o-", label=mismatch
            )
        curves.set(title="cms+acw", xlabel="cohort speakers", ylabel="EER, %", ylim=(0, None))
        curves.legend(frameon=False, loc="lower right", ncols=2)
