"""`speakerd study`."""

from pathlib import Path
from typing import Any

from ...config.settings import Settings
from ...evaluation import charts
from ...evaluation.conditions import GRIDS, study_conditions
from ...evaluation.features import MISMATCHES, study_features
from ..terminal import say, say_json, say_table, track


def _cells(values: list[float]) -> list[str]:
    return [f"{value:.1f}" for value in values]


def _print_conditions(study: dict[str, Any]) -> None:
    snrs = [str(each) for each in study["snrs_db"]]
    for pair in study["pairs"]:
        for session, count in study["tests"].items():
            found = pair[session]
            say(f"\nTrained on {pair['trained']}, tested on {pair['tested']}: % of {count} {session} tests")
            rows = [[f"{snr} dB", *_cells(row)] for snr, row in zip(snrs, found["single"], strict=True)]
            rows += [
                [name, *_cells(found[name])] for name in ("full", "reduced", "papers_set") if name in found
            ]
            if (pair["trained"], pair["tested"]) == (study["pooled"]["trained"], study["pooled"]["tested"]):
                rows.append(["reduced, pooled", *_cells(study["pooled"][session])])
            say_table(["training \\ test dB", *snrs], rows)
            say(f"best for this table alone: {found['own_best_db']}")
    cost = study["microseconds_a_frame"]
    say(f"\nµs a frame for {study['speakers']} speakers: {cost['full']} full, {cost['reduced']} reduced")
    say("The best reduced set over all tables, for speakerd.toml:")
    say(f"conditions_db = {study['best_db']}")


def _print_features(study: dict[str, Any]) -> None:
    def paired(rows: dict[str, dict[str, list[float]]]) -> list[list[str]]:
        return [[name, *(" / ".join(_cells(pair)) for pair in row.values())] for name, row in rows.items()]

    say(f"EER %, five cohort speakers / none. {study['microphone_pairs']} simulated pairs of microphones.")
    say_table(["mismatch", *MISMATCHES], paired(study["eer"]))
    say("\nEER % of cms+acw, by the number of cohort speakers")
    sizes = study["eer_by_cohort_size"].items()
    say_table(["cohort", *MISMATCHES], [[size, *_cells(list(row.values()))] for size, row in sizes])
    for at, cohort in enumerate(("five cohort speakers", "no cohort")):
        say(f"\nFalse accepts / rejects % of cms+acw, at another condition's thresholds; {cohort}")
        rows = {
            name: {key: both[at] for key, both in row.items()}
            for name, row in study["threshold_transfer"].items()
        }
        say_table(["fixed in \\ used in", *MISMATCHES], paired(rows))
    if study["language_eer"]:
        say("\nEER % of one bilingual speaker, as an illustration only; five cohort speakers / none")
        say_table(["test", "same language", "other language"], paired(study["language_eer"]))


def show_conditions(settings: Settings, grid: str, size: int, plot: Path | None, *, as_json: bool) -> None:
    study = study_conditions(settings.corpus_folder, GRIDS[grid], size, settings, track)
    (say_json if as_json else _print_conditions)(study)
    if plot:
        charts.plot_conditions(study, plot)


def show_features(settings: Settings, plot: Path | None, *, as_json: bool) -> None:
    study = study_features(settings.corpus_folder, settings, track)
    (say_json if as_json else _print_features)(study)
    if plot:
        charts.plot_features(study, plot)
