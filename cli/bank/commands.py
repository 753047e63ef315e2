"""The arguments and help of these commands."""

from pathlib import Path
from typing import Any

import click

from ..options import PATH, as_json, bank, command, config, group, recogniser
lazy from ...config.loading import load_settings
lazy from .speakers import forget_speakers, lift_opt_out, list_speakers, set_membership
lazy from .upkeep import check_bank, export_to, import_from, rebuild_bank


@command("speakers --bank office.sqlite")
@as_json
@config
@bank
def speakers(as_json: bool, **flags: Any) -> None:
    """List the enrolled speakers."""
    list_speakers(load_settings(**flags), as_json=as_json)


@command("forget alice")
@click.argument("names", nargs=-1, required=True, metavar="SPEAKER...")
@click.option("--opt-out", is_flag=True, help="Also refuse to enrol them from now on.")
@config
@bank
def forget(names: tuple[str, ...], opt_out: bool, **flags: Any) -> None:
    """Delete speakers, with their speech, from the bank."""
    forget_speakers(names, load_settings(**flags), opt_out=opt_out)


@group("bank check")
def upkeep() -> None:
    """Export, import, check or rebuild the bank; set groups."""


@command("bank export backup.sqlite", upkeep)
@click.argument("file", type=PATH)
@config
@bank
def export(file: Path, **flags: Any) -> None:
    """Copy the bank to a new file, which holds everyone's enrolment speech."""
    export_to(file, load_settings(**flags))


@command("bank import backup.sqlite", upkeep)
@click.argument("file", type=PATH)
@click.option("--replace", is_flag=True, help="Overwrite speakers who have other speech in the bank.")
@config
@bank
@recogniser
def import_(file: Path, replace: bool, **flags: Any) -> int:
    """Add the speakers of an export, or of any other bank file."""
    return import_from(file, load_settings(**flags), replace=replace)


@command("bank check", upkeep)
@config
@bank
@recogniser
def check(**flags: Any) -> int:
    """Read all of the bank, and name what is damaged."""
    return check_bank(load_settings(**flags))


@command("bank rebuild", upkeep)
@config
@bank
@recogniser
def rebuild(**flags: Any) -> None:
    """Make every voiceprint anew from the stored speech, and drop those of other models."""
    rebuild_bank(load_settings(**flags))


@command("bank group acme alice bob", upkeep)
@click.argument("name")
@click.argument("members", nargs=-1, required=True, metavar="SPEAKER...")
@click.option("--remove", is_flag=True, help="Take them out of it.")
@config
@bank
def set_group(name: str, members: tuple[str, ...], remove: bool, **flags: Any) -> None:
    """Put speakers in a group."""
    set_membership(name, members, load_settings(**flags), is_member=not remove)


@command("bank opt-in alice", upkeep)
@click.argument("speaker")
@config
@bank
def opt_in(speaker: str, **flags: Any) -> None:
    """Allow someone who opted out to be enrolled again."""
    lift_opt_out(speaker, load_settings(**flags))
