"""Copies speakers between banks. An export is itself a bank file."""

import tempfile
from pathlib import Path

from ...config.errors import SpeakerdError
from ..parallel import Track, untracked
from ..scoring.model import Model
from .store import Store, opt_out_digest
from .voiceprints import remake_voiceprints, voiceprint_of


def _copy(
    source: Store, target: Store, label: str, replace_with: Model | None, track: Track
) -> tuple[int, list[str]]:
    """Gives the number of speakers copied, and why the others were not.

    Speech is replaced along with its voiceprint, so that a running daemon never lacks that speaker.
    """
    enrolled = {opt_out_digest(speaker): speaker for speaker in target.ids()}
    opt_outs = source.opt_outs()
    target.add_opt_outs(opt_outs - enrolled.keys())
    faults = [f"{enrolled[each]} opted out there but is enrolled here" for each in opt_outs & enrolled.keys()]
    copied, speakers = 0, source.speakers()
    for speaker in track(speakers, label, len(speakers)):
        try:
            clips, before = source.clips(speaker.id), target.clips(speaker.id)
            for clip in clips:
                clip.recording()  # raises if it is damaged
            made = {}
            if clips and before and before != clips:
                if not replace_with:
                    raise SpeakerdError("the bank has other speech under that id; --replace overwrites it")
                made[replace_with.id] = voiceprint_of(clips, replace_with)
            copied += bool(clips) and target.put(speaker.id, clips, made, speaker.groups, instead_of=before)
        except SpeakerdError as error:
            faults.append(f"{speaker.id} was left out: {error}")
    for model in source.calibrated_models():
        for feed, site in source.sites(model).items():
            if replace_with or feed not in target.sites(model):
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
            copied, faults = _copy(source, target, "exporting", None, track)
        if faults:
            raise SpeakerdError(faults[0])
        Path(target.name).rename(file)
    return copied


def import_bank(
    file: Path, location: Path | str, model: Model, track: Track = untracked, *, replace: bool = False
) -> tuple[int, list[str]]:
    """Gives the number of speakers copied, and why the others were not."""
    if not file.is_file() or not file.stat().st_size:
        raise SpeakerdError(f"{file} is not an export; make one with `speakerd bank export`")
    with Store(file) as source, Store(location, create=True) as target:
        result = _copy(source, target, "importing", model if replace else None, track)
        remake_voiceprints(
            target, model, sorted(set(target.ids()) - target.checksums(model.id).keys()), track
        )
    return result
