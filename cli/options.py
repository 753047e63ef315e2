"""The group of commands, and the options that they share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path, readable=False)


class Between(click.FloatRange):
    """Unlike click's own, it refuses NaN."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


config = click.option(
    "--config", type=PATH, envvar="SPEAKERD_CONFIG", metavar="FILE", help="A TOML file of settings."
)
bank = click.option("--bank", metavar="FILE", help="The speaker bank: a file, or a postgresql:// URL.")
broker = click.option("--broker", metavar="URL", help="mqtt://[USER:PASSWORD@]HOST[:PORT], or mqtts://")
recogniser = click.option(
    "--recogniser", metavar="NAME", help="adapted (the default), neural, multicondition or sphericity."
)
mic = click.option(
    "--mic", is_flag=False, flag_value="default", metavar="[DEVICE]", help="Listen to a microphone."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
channel = click.option("--channel", type=click.IntRange(1), metavar="N", help="The channel to hear, from 1.")
feed = click.option("--feed", default="file", metavar="FEED", help="Use this feed's group and calibration.")
_DETAILS = (
    click.option(
        "--consent-date", metavar="DATE", help="When they agreed, as 2027-01-31. Default: today, with a note."
    ),
    click.option("--consent-note", metavar="TEXT", help="How they agreed."),
    click.option(
        "--retention-days", type=int, metavar="N", help="Forget them once unheard for so long. 0 is never."
    ),
    click.option("--person", metavar="ENTITY", help="Their entity in Home Assistant, as person.alice."),
)
plot = click.option("--plot", type=PATH, metavar="FILE", help="Draw the result as PNG, SVG or PDF.")


def details(function: Callable[..., Any]) -> Callable[..., Any]:
    """The options that note something about a speaker. `take_details` gives their values."""
    for option in reversed(_DETAILS):
        function = option(function)
    return function


def take_details(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: flags.pop(name) for name in ("consent_date", "consent_note", "retention_days", "person")}


def _example(example: str) -> str:
    return f"\b\nExample:\n  speakerd {example}"


@click.group(context_settings={"help_option_names": ["-h", "--help"]}, epilog=_example("demo"))
@click.version_option(package_name="speakerd")
def speakerd() -> None:
    """Streaming speaker recognition: live audio in, speaker decisions out over MQTT."""


def command(example: str, parent: click.Group = speakerd) -> Callable[[Callable[..., Any]], click.Command]:
    """The example also names it."""
    return parent.command(example.split()[parent is not speakerd], epilog=_example(example))


def group(example: str) -> Callable[[Callable[..., Any]], click.Group]:
    return speakerd.group(example.split()[0], epilog=_example(example))
