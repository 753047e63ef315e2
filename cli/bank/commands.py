"""The arguments and help of these commands."""

from itertools import islice
from pathlib import Path
from typing import Any

import click

from ..options import PATH, as_json, bank, command, config, details, group, recogniser, take_details
lazy from ...config.loading import load_settings
lazy from ..opening import open_bank
lazy from ..terminal import say
lazy from .history import print_history
lazy from .speakers import list_clips, list_speakers, set_membership
lazy from .upkeep import check_bank, export_to, import_from, list_duplicates, rebuild_bank


@command("speakers --bank office.sqlite")
@as_json
@config
@bank
def speakers(as_json: bool, **flags: Any) -> None:
    """List the enrolled speakers."""
    with open_bank(flags) as opened:
        list_speakers(opened, as_json=as_json)


@command("clips alice --delete 3fa9c2d1")
@click.argument("speaker")
@click.option("--delete", metavar="CLIP", help="Delete this clip, and make the voiceprint from the rest.")
@as_json
@config
@bank
@recogniser
def clips(speaker: str, delete: str | None, as_json: bool, **flags: Any) -> None:
    """List the pieces of speech that a speaker is enrolled from."""
    with open_bank(flags) as opened:
        if delete is not None:
            opened.delete_clip(speaker, delete)
        list_clips(opened, speaker, as_json=as_json)


@command("rename alice alice-smith")
@click.argument("speaker")
@click.argument("new")
@config
@bank
def rename(speaker: str, new: str, **flags: Any) -> None:
    """Give a speaker another id."""
    with open_bank(flags) as opened:
        opened.rename(speaker, new)
    say(f"{speaker} is now {new}")


@command("update alice --consent-date 2027-01-31 --retention-days 365")
@click.argument("speaker")
@details
@config
@bank
def update(speaker: str, **flags: Any) -> None:
    """Note a speaker's consent, retention period or person. An empty value clears one."""
    given = take_details(flags)
    if all(each is None for each in given.values()):
        raise click.UsageError("give something to note")
    with open_bank(flags) as opened:
        opened.update(speaker, **given)
    say(f"updated {speaker}")


@command("history --speaker alice --since 2027-01-31")
@click.option("--speaker", metavar="SPEAKER", help="Only this speaker's.")
@click.option("--feed", metavar="FEED", help="Only this feed's.")
@click.option("--stream", metavar="ID", help="Only this stream's.")
@click.option("--since", metavar="TIME", help="From this date or time on. It is local, unless it has a zone.")
@click.option("--until", metavar="TIME", help="Before this date or time.")
@click.option("--limit", type=click.IntRange(1, 10**9), metavar="N", help="Only the newest N.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
@as_json
@config
@bank
def history(limit: int | None, as_csv: bool, as_json: bool, **flags: Any) -> None:
    """Search the record of verifications and of changes to the bank, the newest first."""
    search = {name: flags.pop(name) for name in ("speaker", "feed", "stream", "since", "until")}
    with open_bank(flags) as opened:
        print_history(islice(opened.history(**search), limit), as_json=as_json, as_csv=as_csv)


@command("forget alice")
@click.argument("names", nargs=-1, required=True, metavar="SPEAKER...")
@click.option("--opt-out", is_flag=True, help="Also refuse to enrol them from now on.")
@config
@bank
def forget(names: tuple[str, ...], opt_out: bool, **flags: Any) -> None:
    """Delete speakers, with their speech, from the bank."""
    with open_bank(flags) as opened:
        opened.forget(*names, opt_out=opt_out)
    say(f"forgot {', '.join(names)}" + ", who cannot be enrolled again" * opt_out)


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


@command("bank check --duplicates", upkeep)
@click.option("--duplicates", is_flag=True, help="Also list the voices that are enrolled under several ids.")
@as_json
@config
@bank
@recogniser
def check(duplicates: bool, as_json: bool, **flags: Any) -> int:
    """Read all of the bank, and name what is damaged."""
    status = check_bank(load_settings(**flags), is_quiet=as_json)
    if duplicates and not status:
        with open_bank(flags) as opened:
            list_duplicates(opened, as_json=as_json)
    return status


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
    with open_bank(flags) as opened:
        set_membership(opened, name, members, is_member=not remove)


@command("bank opt-in alice", upkeep)
@click.argument("speaker")
@config
@bank
def opt_in(speaker: str, **flags: Any) -> None:
    """Allow someone who opted out to be enrolled again."""
    with open_bank(flags) as opened:
        opened.opt_in(speaker)
    say(f"{speaker} can be enrolled again")
