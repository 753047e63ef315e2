"""`speakerd bank export`, `import`, `check` and `rebuild`."""

import tempfile
from pathlib import Path

from ...config.errors import SpeakerdError, counted
from ...config.settings import Settings
from ...models.bank.store import Bank, opt_out_digest
from ...models.parallel import in_parallel
from ...models.scoring.gallery import Catalogue, remake_voiceprint, voiceprint_of
from ...models.scoring.model import Model, load_model
from ...models.scoring.scorer import Scorer, load_scorer
from ..terminal import complain, say, track


def scorer_for(bank: Bank, model: Model, settings: Settings) -> Scorer:
    return load_scorer(bank, model, settings, lambda ids: track(ids, "making voiceprints", len(ids)))


def _copy(source: Bank, target: Bank, label: str, replace_with: Model | None) -> tuple[int, list[str]]:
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
            copied += bool(clips) and target.store(speaker.id, clips, made, speaker.groups, instead_of=before)
        except SpeakerdError as error:
            faults.append(f"{speaker.id} was left out: {error}")
    for model in source.calibrated_models():
        for feed, site in source.sites(model).items():
            if replace_with or feed not in target.sites(model):
                target.set_site(model, feed, site)
    return copied, faults


def export_bank(file: Path, settings: Settings) -> None:
    if file.exists():
        raise SpeakerdError(f"{file} is there already; name a new file")
    if not file.parent.is_dir():
        raise SpeakerdError(f"there is no folder {file.parent} for the export")
    # Built aside, so that a file under this name is always whole.
    with Bank(settings.bank) as source, tempfile.TemporaryDirectory(dir=file.parent) as aside:
        with Bank(Path(aside, "export"), create=True) as target:
            copied, faults = _copy(source, target, "exporting", None)
        if faults:
            raise SpeakerdError(faults[0])
        Path(target.name).rename(file)
    say(f"wrote {counted(copied, 'speaker')} to {file}; it holds their speech, so keep it private")


def import_bank(file: Path, settings: Settings, *, replace: bool) -> int:
    if not file.is_file() or not file.stat().st_size:
        raise SpeakerdError(f"{file} is not an export; make one with `speakerd bank export`")
    model = load_model(settings)
    with Bank(file) as source, Bank(settings.bank, create=True) as target:
        copied, faults = _copy(source, target, "importing", model if replace else None)
        _remake(target, model, sorted(set(target.ids()) - target.checksums(model.id).keys()))
    for fault in faults:
        complain(fault)
    say(f"imported {counted(copied, 'speaker')}")
    return 2 if faults else 0


def check_bank(settings: Settings) -> int:
    status = 0
    with Bank(settings.bank) as bank:
        bank.database.check(thorough=True)
        speakers = bank.ids()
        for speaker in track(speakers, "checking", len(speakers)):
            try:
                if not [clip.recording() for clip in bank.clips(speaker)]:
                    raise SpeakerdError("no speech is stored; enrol them again")
            except SpeakerdError as error:
                complain(f"{speaker}: {error}")
                status = 2
        Catalogue.read(bank, load_model(settings))
    if not status:
        say(f"{bank.name} is whole, with {counted(len(speakers), 'speaker')}")
    return status


def _remake(bank: Bank, model: Model, speakers: list[str]) -> None:
    list(
        in_parallel(
            lambda speaker: remake_voiceprint(bank, model, speaker), speakers, "making voiceprints", track
        )
    )


def rebuild_bank(settings: Settings) -> None:
    model = load_model(settings)
    with Bank(settings.bank) as bank:
        _remake(bank, model, speakers := bank.ids())
        bank.drop_other_models(model.id)
    say(f"made {counted(len(speakers), 'voiceprint')} for {model.id}")
