"""The command line. Each command imports its work only when run, so that --help is quick."""

import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..config.errors import SpeakerdError, printable

if TYPE_CHECKING:
    from ..config.settings import Settings

PATH = click.Path(path_type=Path)

config = click.option(
    "--config", type=PATH, envvar="SPEAKERD_CONFIG", metavar="FILE", help="A TOML file of settings."
)
bank = click.option("--bank", type=PATH, metavar="FILE", help="The speaker bank.")
broker = click.option("--broker", metavar="URL", help="mqtt://[USER:PASSWORD@]HOST[:PORT]")
recogniser = click.option("--recogniser", metavar="NAME", help="adapted (the default) or multicondition.")
mic = click.option(
    "--mic", is_flag=False, flag_value="default", metavar="[DEVICE]", help="Listen to a microphone."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")


def _settings(flags: dict[str, Any]) -> "Settings":
    from ..config.settings import load_settings

    return load_settings(**flags)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="speakerd")
def speakerd() -> None:
    """Streaming speaker recognition: live audio in, speaker decisions out over MQTT."""


def command(example: str) -> Callable[[Callable[..., Any]], click.Command]:
    return speakerd.command(epilog=f"\b\nExample:\n  speakerd {example}")


@command("demo")
def demo() -> None:
    """Recognise synthetic voices on simulated calls; needs no set-up."""
    from .demo import run_demo

    run_demo()


@command("run --broker mqtt://127.0.0.1:1883 --mic")
@config
@bank
@broker
@mic
@recogniser
def run(**flags: Any) -> None:
    """Run the daemon."""
    from .run import run_daemon

    run_daemon(_settings(flags))


@command("enroll alice alice-1.wav alice-2.m4a")
@click.argument("speaker", required=False)
@click.argument("files", nargs=-1, type=PATH)
@click.option("--from-dir", type=PATH, metavar="DIR", help="Enrol everyone in DIR/<speaker>/.")
@click.option("--replace", is_flag=True, help="Start the speaker over, instead of adding to them.")
@mic
@config
@bank
@recogniser
def enroll(
    speaker: str | None, files: tuple[Path, ...], from_dir: Path | None, replace: bool, **flags: Any
) -> int:
    """Add speech to a speaker in the bank. 20 s or more is best."""
    device = flags.pop("mic")
    if [bool(files), from_dir is not None, device is not None].count(True) != 1 or (speaker is None) != bool(
        from_dir
    ):
        raise click.UsageError("give SPEAKER FILE..., or SPEAKER --mic, or --from-dir DIR")
    from .enroll import enrol_speakers, record, speakers_in

    settings = _settings(flags)
    if from_dir:
        return enrol_speakers(speakers_in(from_dir), settings, replace=replace)
    return enrol_speakers([(str(speaker), files or [record(device, settings)])], settings, replace=replace)


@command("identify --json calls/")
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="FILE|DIR...")
@as_json
@click.option(
    "--all-scores", is_flag=True, help="Also give each speaker's score, and whose claims would pass."
)
@config
@bank
@recogniser
def identify(paths: tuple[Path, ...], as_json: bool, all_scores: bool, **flags: Any) -> int:
    """Say who speaks in recordings."""
    from .recognise import identify_files

    return identify_files(paths, _settings(flags), as_json=as_json, all_scores=all_scores)


@command("verify alice call.wav")
@click.argument("speaker")
@click.argument("file", type=PATH)
@as_json
@config
@bank
@recogniser
def verify(speaker: str, file: Path, as_json: bool, **flags: Any) -> int:
    """Check a recording against a speaker.

    Exits with 0 for accept, 1 for any other decision and 2 for an error.
    """
    from .recognise import verify_file

    return verify_file(speaker, file, _settings(flags), as_json=as_json)


@command("replay --claim alice --speed 4 call.wav")
@click.argument("files", nargs=-1, required=True, type=PATH)
@click.option("--claim", metavar="SPEAKER", help="Verify each file against this speaker.")
@click.option(
    "--speed", type=click.FloatRange(0, min_open=True), default=1.0, metavar="X", help="Times real time."
)
@as_json
@config
@broker
def replay(files: tuple[Path, ...], claim: str | None, speed: float, as_json: bool, **flags: Any) -> int:
    """Send recordings to a running daemon as streams, and print its decisions."""
    from .live import replay_files

    return replay_files(files, claim, speed, _settings(flags), as_json=as_json)


@command("watch --broker mqtt://127.0.0.1:1883")
@as_json
@config
@broker
def watch(as_json: bool, **flags: Any) -> None:
    """Show a running daemon's decisions as they come."""
    from .live import watch_decisions

    watch_decisions(_settings(flags), as_json=as_json)


@command("speakers --bank office.sqlite")
@as_json
@config
@bank
def speakers(as_json: bool, **flags: Any) -> None:
    """List the enrolled speakers."""
    from .speakers import list_speakers

    list_speakers(_settings(flags), as_json=as_json)


@command("forget alice")
@click.argument("names", nargs=-1, required=True, metavar="SPEAKER...")
@config
@bank
def forget(names: tuple[str, ...], **flags: Any) -> None:
    """Delete speakers, with their speech, from the bank."""
    from .speakers import forget_speakers

    forget_speakers(names, _settings(flags))


@command("train corpus/ --out my-model/")
@click.argument("corpus", required=False, type=PATH)
@click.option(
    "--out", required=True, type=PATH, metavar="DIR", help="Where to write it; then set `model` to this."
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, metavar="N")
@click.option(
    "--effort", type=click.FloatRange(0.001, 10), default=1.0, help="Scales the data and steps; default 1."
)
@config
def train(out: Path, seed: int, effort: float, **flags: Any) -> None:
    """Build a model from a corpus, the way the shipped one was built."""
    from .train import train_model

    train_model(_settings(flags), out, seed, effort)


def main() -> None:
    # Our products are small: more threads would only spin. Set before numpy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # These log tracebacks for failures that we report ourselves, in one line.
    for library in ("amqtt", "gmqtt", "mqtt", "transitions"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    try:
        sys.exit(speakerd.main(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.ClickException as error:
        click.echo(f"speakerd: {printable(error.format_message())} (see --help)", err=True)
    except SpeakerdError as error:
        click.echo(f"speakerd: {printable(str(error))}", err=True)
    except click.Abort:
        sys.exit(130)
    sys.exit(2)
