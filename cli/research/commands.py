"""The arguments and help of these commands."""

from pathlib import Path
from typing import Any

import click

from ..options import (
    PATH,
    Between,
    as_json,
    bank,
    channel,
    command,
    config,
    group,
    plot,
    recogniser,
)
lazy from ...config.loading import load_settings
lazy from .calibrate import calibrate_site, undo_calibration
lazy from .evaluate import evaluate_source, make_degradation
lazy from .study import show_conditions, show_features
lazy from .train import train_model

corpus = click.argument("corpus", required=False, type=PATH)


@command("evaluate recordings/ --telephone --snr 10 --html report.html")
@click.argument("source", type=PATH, metavar="DIR|LIST")
@click.option("--audio", type=PATH, metavar="DIR", help="Where a list's paths start; by default, its folder.")
@click.option("--snr", type=Between(-10, 50), metavar="DB", help="Add noise to the tests at this SNR.")
@click.option("--noise", type=PATH, metavar="FILE|DIR", help="The noise to add; by default, white.")
@click.option("--telephone", is_flag=True, help="Pass the tests through a simulated μ-law line.")
@click.option("--html", type=PATH, metavar="FILE", help="Also write a report with charts.")
@channel
@as_json
@config
@recogniser
def evaluate(
    source: Path,
    audio: Path | None,
    snr: float | None,
    noise: Path | None,
    telephone: bool,
    html: Path | None,
    channel: int | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Measure accuracy on DIR/<speaker>/, or a Kaldi or VoxCeleb trial list."""
    if noise and snr is None:
        raise click.UsageError("--noise needs --snr")
    degradation = make_degradation(snr, noise, telephone=telephone)
    return evaluate_source(source, audio, degradation, channel, html, load_settings(**flags), as_json=as_json)


@command("calibrate recordings/ --feed trunk-1")
@click.argument("folder", required=False, type=PATH, metavar="[DIR]")
@click.option("--feed", metavar="FEED", help="For this feed alone, instead of all.")
@click.option("--undo", is_flag=True, help="Go back to the model's own calibration.")
@channel
@config
@bank
@recogniser
def calibrate(folder: Path | None, feed: str | None, undo: bool, channel: int | None, **flags: Any) -> int:
    """Fit the calibration and cohort to your recordings in DIR/<speaker>/."""
    if undo == (folder is not None):
        raise click.UsageError("give DIR, or --undo")
    settings = load_settings(**flags)
    return calibrate_site(folder, feed, channel, settings) if folder else undo_calibration(feed, settings)


@command("train corpus/ --out my-model/")
@corpus
@click.option(
    "--out", required=True, type=PATH, metavar="DIR", help="Where to write it; then set `model` to this."
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, metavar="N")
@click.option("--effort", type=Between(0.001, 10), default=1.0, help="Scales the data and steps; default 1.")
@config
def train(out: Path, seed: int, effort: float, **flags: Any) -> None:
    """Build a model from a corpus, the way the shipped one was built."""
    train_model(load_settings(**flags), out, seed, effort)


@group("study conditions corpus/")
def study() -> None:
    """Repeat the two papers' experiments on a corpus."""


@command("study conditions corpus/ --plot conditions.png", study)
@corpus
@click.option(
    "--grid",
    type=click.Choice(["text", "tables"]),
    default="text",
    help="60 to 10 dB (the default), or 30 to 5 dB.",
)
@click.option(
    "-k", "size", type=click.IntRange(1, 7), default=4, show_default=True, help="Conditions to keep."
)
@plot
@as_json
@config
def conditions(grid: str, size: int, plot: Path | None, as_json: bool, **flags: Any) -> None:
    """Training against test noise, and the best reduced set of conditions."""
    show_conditions(load_settings(**flags), grid, size, plot, as_json=as_json)


@command("study features corpus/ --plot features.png", study)
@corpus
@plot
@as_json
@config
def features(plot: Path | None, as_json: bool, **flags: Any) -> None:
    """The covariance recogniser's parameterisations under mismatch."""
    show_features(load_settings(**flags), plot, as_json=as_json)
