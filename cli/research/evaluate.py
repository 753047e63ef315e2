"""`speakerd evaluate`."""

from pathlib import Path
from typing import Any

from ...config.errors import SpeakerdError
from ...config.settings import Settings
from ...dsp.audio.files import expand_folders, read_recording
from ...evaluation.datasets import from_folders, from_list
from ...evaluation.results import FIGURES, LIMITS, Results, format_figure
from ...evaluation.trials import Bench, Degradation, gallery_of
from ...models.scoring.model import load_model
from ..terminal import complain, say, say_json, say_table, track
lazy from ...evaluation.page import render_page

_NAMES_SHOWN = 20


def make_degradation(snr_db: float | None, noise: Path | None, *, telephone: bool) -> Degradation:
    return Degradation(
        snr_db, [read_recording(file) for file in expand_folders([noise] if noise else [])], telephone
    )


def make_bench(
    settings: Settings, channel: int | None, degradation: Degradation
) -> tuple[Bench, list[SpeakerdError]]:
    """Also gives the list that collects the faults of files which are left out."""
    faults: list[SpeakerdError] = []

    def on_fault(error: SpeakerdError) -> None:
        faults.append(error)
        complain(error)

    return Bench(load_model(settings), settings, track, on_fault, degradation, channel), faults


def figure_cells(name: str, figure: dict[str, Any]) -> list[str]:
    value, low, high = (format_figure(name, figure[key]) for key in ("value", "low", "high"))
    return [value, f"{low} to {high}"]


def say_limits_broken(figures: dict[str, Any], when: str = "") -> None:
    for name, setting in LIMITS.items():
        if (figure := figures[name]) and figure["is_over_limit"]:
            rates = f"{figure['value']:.2%}, and {setting} is {figure['limit']:.2%}"
            say(f"OVER THE LIMIT{when}: {FIGURES[name][0].lower()}, {rates}")


def say_accepts(summary: dict[str, Any]) -> None:
    shares = (f"{each['accepted']:.0%} by {each['seconds']} s" for each in summary["accepted_by_seconds"])
    say(f"true claims accepted: {', '.join(shares)}")
    if never := [f"{each['speaker']} (0 of {each['trials']})" for each in summary["never_accepted"]]:
        more = len(never) - _NAMES_SHOWN
        say(f"never accepted: {', '.join(never[:_NAMES_SHOWN])}" + f", and {more} more" * (more > 0))


def evaluate_source(
    source: Path,
    audio: Path | None,
    degradation: Degradation,
    channel: int | None,
    html: Path | None,
    settings: Settings,
    *,
    as_json: bool,
) -> int:
    if html and not html.parent.is_dir():
        raise SpeakerdError(f"there is no folder {html.parent} for the report")
    dataset = from_folders(source) if source.is_dir() else from_list(source, audio)
    bench, faults = make_bench(settings, channel, degradation)
    results = Results(dataset, bench.test(list(dataset.trials), gallery_of(bench.enrol(dataset))))
    summary: dict[str, Any] = {
        "source": source.resolve().name,
        "model": bench.model.id,
        "channel": str(degradation),
        "false_accept_rate": settings.false_accept_rate,
        "false_name_rate": settings.false_name_rate,
        "left_out": len(faults),
    } | results.summary(settings)
    if as_json:
        say_json(summary)
    else:
        claims = f"{summary['target_trials']} true and {summary['impostor_trials']} false claims"
        say(f"{summary['people']} people, {summary['tests']} tests ({degradation}), {claims}")
        rows = [
            [FIGURES[name][0], *figure_cells(name, each)] for name, each in summary["figures"].items() if each
        ]
        say_table(["", "value", "95% interval"], rows)
        say_accepts(summary)
        say_limits_broken(summary["figures"])
    if html:
        html.write_text(render_page(summary, results), "utf-8", "replace")
    return 2 if faults else 0
