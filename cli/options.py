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
plot = click.option("--plot", type=PATH, metavar="FILE", help="Draw the result as PNG, SVG or PDF.")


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
