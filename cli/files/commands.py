"""The arguments and help of these commands."""

from pathlib import Path
from typing import Any

import click

from ..options import (
    PATH,
    as_json,
    bank,
    channel,
    command,
    config,
    feed,
    mic,
    plot,
    recogniser,
    settings_from,
)
lazy from ...dsp.audio.files import names_audio
lazy from .enroll import Enrolling, record, speakers_in
lazy from .recognise import Recognising


@command("enroll alice alice-1.wav alice-2.m4a")
@click.argument("speaker", required=False)
@click.argument("files", nargs=-1, type=PATH)
@click.option("--from-dir", type=PATH, metavar="DIR", help="Enrol everyone in DIR/<speaker>/.")
@click.option("--replace", is_flag=True, help="Start the speaker over, instead of adding to them.")
@click.option("--group", "groups", multiple=True, metavar="NAME", help="Also put them in this group.")
@mic
@channel
@config
@bank
@recogniser
def enroll(
    speaker: str | None,
    files: tuple[Path, ...],
    from_dir: Path | None,
    replace: bool,
    groups: tuple[str, ...],
    mic: str | None,
    channel: int | None,
    **flags: Any,
) -> int:
    """Add speech to a speaker in the bank. 20 s or more is best."""
    sources = [bool(files), from_dir is not None, mic is not None]
    if sources.count(True) != 1 or (speaker is None) != bool(from_dir):
        raise click.UsageError("give SPEAKER FILE..., or SPEAKER --mic, or --from-dir DIR")
    if speaker and names_audio(Path(speaker)) and Path(speaker).is_file():
        raise click.UsageError(f"{speaker} is a recording; give the speaker's name before the files")
    enrolling = Enrolling(settings_from(flags), replace, groups, channel)
    if from_dir:
        return enrolling.run(speakers_in(from_dir))
    return enrolling.run([(str(speaker), files or [record(str(speaker), str(mic), enrolling)])])


@command("identify --json calls/")
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="FILE|DIR...")
@as_json
@click.option(
    "--all-scores", is_flag=True, help="Also give each speaker's score, and whose claims would pass."
)
@plot
@channel
@feed
@config
@bank
@recogniser
def identify(
    paths: tuple[Path, ...],
    as_json: bool,
    all_scores: bool,
    plot: Path | None,
    channel: int | None,
    feed: str,
    **flags: Any,
) -> int:
    """Say who speaks in recordings. A FILE of - is standard input."""
    return Recognising(settings_from(flags), feed, channel, as_json).identify(
        paths, plot, all_scores=all_scores
    )


@command("verify alice call.wav")
@click.argument("speaker")
@click.argument("file", type=click.Path(path_type=Path, readable=False, dir_okay=False))
@as_json
@channel
@feed
@config
@bank
@recogniser
def verify(speaker: str, file: Path, as_json: bool, channel: int | None, feed: str, **flags: Any) -> int:
    """Check a recording against a speaker.

    Exits with 0 for accept, 1 for any other decision and 2 for an error.
    """
    return Recognising(settings_from(flags), feed, channel, as_json).verify(speaker, file)
