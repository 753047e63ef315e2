"""The arguments and help of these commands."""

from collections.abc import Mapping, Sequence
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
    details,
    feed,
    mic,
    plot,
    recogniser,
    take_details,
)
lazy from ...dsp.audio.files import names_audio
lazy from ...library.audio import Audio
lazy from ...library.health import neural_advice
lazy from ..opening import open_bank
lazy from ..terminal import say
lazy from .enroll import enroll_speakers, record, speakers_in
lazy from .recognise import identify_files, verify_file


@command("enroll alice alice-1.wav alice-2.m4a")
@click.argument("speaker", required=False)
@click.argument("files", nargs=-1, type=PATH)
@click.option("--from-dir", type=PATH, metavar="DIR", help="Enrol everyone in DIR/<speaker>/.")
@click.option("--replace", is_flag=True, help="Start the speaker over, instead of adding to them.")
@click.option("--force", is_flag=True, help="Store it even if it seems to be another person, or two.")
@click.option("--group", "groups", multiple=True, metavar="NAME", help="Also put them in this group.")
@details
@as_json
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
    force: bool,
    as_json: bool,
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
    speakers: Mapping[str, Sequence[Audio]] = speakers_in(from_dir) if from_dir else {str(speaker): files}
    options = take_details(flags) | {"channel": channel, "replace": replace, "force": force, "groups": groups}
    with open_bank(flags, create=True) as opened:
        if mic is not None:
            speakers = {str(speaker): record(str(speaker), mic, channel, opened)}
            options["source"] = "microphone"
        status = enroll_speakers(opened, speakers, as_json=as_json, **options)
    if not (status or as_json) and (tip := neural_advice(opened.settings)):
        say(f"tip: {tip}")
    return status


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
    with open_bank(flags) as opened:
        return identify_files(opened, paths, feed, channel, plot, all_scores=all_scores, as_json=as_json)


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
    with open_bank(flags) as opened:
        return verify_file(opened, speaker, file, feed, channel, as_json=as_json)
