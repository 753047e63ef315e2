"""The arguments and help of these commands."""

from pathlib import Path
from typing import Any

import click

from ..options import (
    PATH,
    Between,
    as_json,
    bank,
    broker,
    channel,
    command,
    config,
    mic,
    recogniser,
)
lazy from ...config.loading import load_settings
lazy from .addon import run_addon
lazy from .demo import run_demo
lazy from .doctor import examine
lazy from .live import replay_files, watch_decisions
lazy from .run import run_daemon


@command("demo")
@click.option("--web", is_flag=True, help="Show them on the web page, and keep them running.")
def demo(web: bool) -> None:
    """Recognise synthetic voices on simulated calls; needs no set-up."""
    run_demo(on_the_web=web)


@command("run --broker mqtt://127.0.0.1:1883 --mic")
@config
@bank
@broker
@mic
@recogniser
def run(**flags: Any) -> int:
    """Run the daemon."""
    return run_daemon(load_settings(**flags))


@command("addon")
@click.option("--data", type=PATH, default="/data", show_default=True, help="The add-on's own folder.")
@click.option("--supervisor", default="http://supervisor", show_default=True, metavar="URL", help="Its API.")
@click.option("--ingress-from", default="172.30.32.2", show_default=True, metavar="IP", help="Its address.")
@click.option("--host", default="127.0.0.1", show_default=True, metavar="IP", help="Where to listen.")
@click.option("--page-port", default=8099, show_default=True, metavar="PORT", help="For ingress.")
@click.option("--user", metavar="NAME", help="Give the folder to this user, and run as them.")
def addon(data: Path, supervisor: str, ingress_from: str, host: str, page_port: int, user: str | None) -> int:
    """Run the daemon as a Home Assistant add-on. Its image does this."""
    return run_addon(data, supervisor, ingress_from, host, page_port, user)


@command("replay --claim alice --speed 4 call.wav")
@click.argument("files", nargs=-1, required=True, type=PATH)
@click.option("--claim", metavar="SPEAKER", help="Verify each file against this speaker.")
@click.option("--speed", type=Between(0, min_open=True), default=1.0, metavar="X", help="Times real time.")
@click.option("--feed", default="replay", show_default=True, metavar="FEED", help="The feed to send them on.")
@channel
@as_json
@config
@broker
def replay(
    files: tuple[Path, ...],
    claim: str | None,
    speed: float,
    feed: str,
    channel: int | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Send recordings to a running daemon as streams, and print its decisions."""
    return replay_files(files, claim, speed, feed, channel, load_settings(**flags), as_json=as_json)


@command("watch --broker mqtt://127.0.0.1:1883")
@as_json
@config
@broker
def watch(as_json: bool, **flags: Any) -> None:
    """Show a running daemon's decisions as they come."""
    watch_decisions(load_settings(**flags), as_json=as_json)


@command("doctor --config /etc/speakerd/speakerd.toml")
@config
@bank
@broker
@mic
def doctor(**flags: Any) -> int:
    """Check the settings, bank, microphone, broker and daemon.

    Exits with 1 if anything needs mending.
    """
    return examine(flags)
