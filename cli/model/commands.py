"""`speakerd model install` and `remove`."""

from pathlib import Path

import click

from ..options import PATH, command, group
lazy from ...config.settings import installed_neural_model
lazy from ...library.health import UNCALIBRATED
lazy from ...models.scoring import installation
lazy from ..terminal import say


@group("model install")
def model() -> None:
    """Install or remove the neural model, which more than halves the errors."""


@command("model install", model)
@click.option("--from", "source", type=PATH, metavar="FILE", help="Any speaker model that sherpa-onnx loads.")
def install(source: Path | None) -> None:
    """Download CAM++ (28 MB) from Hugging Face. Every command then uses it."""
    installed = installation.install(source)
    say(f"installed {'CAM++' if installed.is_calibrated else 'the model'} as {installed_neural_model()}")
    if not installed.is_calibrated:
        say(f"{UNCALIBRATED.capitalize()}.")
    say("Voiceprints are made anew from the stored speech at the next use. Restart any running daemon.")


@command("model remove", model)
def remove() -> None:
    """Go back to the GMM alone."""
    say(f"removed {installation.remove()}; restart any running daemon")
