"""Copies speakers between banks. An export is itself a bank file."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ...config.errors import SpeakerdError
from ..parallel import Track, untracked
from ..scoring.model import Model
from ..scoring.opt_outs import opt_out_digest
from .database import Sqlite
from .history import Actor
from .schema import FORMAT_VERSION, timestamp
from .store import Store
from .voiceprints import remake_voiceprints, voiceprints_for


def _copy(
    source: Store, target: Store, label: str, replace_with: Model | None, track: Track
) -> tuple[int, list[str]]:
    """Gives the number of speakers copied, and why the others were not.

    Speech is replaced along with its voiceprint, so that a running daemon never lacks that speaker.
    """
    enrolled = {opt_out_digest(speaker): speaker for speaker in target.ids()}
    opt_outs = source.opt_outs()
    target.add_opt_outs({digest: groups for digest, groups in opt_outs.items() if digest not in enrolled})
    faults = [
        f"{enrolled[each]} opted out there but is enrolled here" for each in opt_outs.keys() & enrolled.keys()
    ]
    copied, speakers = 0, source.speakers()
    for speaker in track(speakers, label, len(speakers)):
        try:
            if speaker.expires and speaker.expires <= timestamp():
                raise SpeakerdError("their retention period is over")
            clips, before = source.clips(speaker.id), target.clips(speaker.id)
            for clip in clips:
                clip.recording()  # raises if it is damaged
            made = {}
            if clips and before and before != clips:
                if not replace_with:
                    raise SpeakerdError("the bank has other speech under that id; --replace overwrites it")
                made = voiceprints_for(clips, replace_with)
            if target.put(
                speaker.id, clips or before, made, speaker.groups, instead_of=before, event="imported"
            ):
                target.copy_details(speaker)
                copied += 1
        except SpeakerdError as error:
            faults.append(f"{speaker.id} was left out: {error}")
    for model in source.cache.calibrated_models():
        for feed, site in source.cache.sites(model).items():
            if replace_with or feed not in target.cache.sites(model):
                target.set_site(model, feed, site)
    return copied, faults


def export_bank(location: Path | str, file: Path, track: Track = untracked) -> int:
    """Gives the number of speakers."""
    if file.exists():
        raise SpeakerdError(f"{file} is there already; name a new file")
    if not file.parent.is_dir():
        raise SpeakerdError(f"there is no folder {file.parent} for the export")
    # Built aside, so that a file under this name is always whole.
    with Store(location) as source, tempfile.TemporaryDirectory(dir=file.parent) as aside:
        with Store(Path(aside, "export"), create=True) as target:
            source.expire()
            copied, faults = _copy(source, target, "exporting", None, track)
        if faults:
            raise SpeakerdError(faults[0])
        Path(target.name).rename(file)
    return copied


@contextlib.contextmanager
def _unchanged(file: Path) -> Iterator[Store]:
    """An older export is migrated in a private copy, so that its own version can still read it."""
    with contextlib.closing(Sqlite(file, create=False)) as database, tempfile.TemporaryDirectory() as aside:
        if (database.format_version() or 0) < FORMAT_VERSION:
            database.query("VACUUM INTO ?", str(file := Path(aside, file.name)))
        with Store(file) as store:
            yield store


def import_bank(
    file: Path,
    location: Path | str,
    actor: Actor,
    model: Model,
    track: Track = untracked,
    *,
    replace: bool = False,
) -> tuple[int, list[str]]:
    """Gives the number of speakers copied, and why the others were not."""
    if not file.is_file() or not file.stat().st_size:
        raise SpeakerdError(f"{file} is not an export; make one with `speakerd bank export`")
    with _unchanged(file) as source, Store(location, actor, create=True) as target:
        result = _copy(source, target, "importing", model if replace else None, track)
        remake_voiceprints(
            target, model, sorted(set(target.ids()) - target.cache.checksums(model.id).keys()), track
        )
    return result
