"""`speakerd bank export`, `import`, `check` and `rebuild`."""

from pathlib import Path

from ...config.errors import SpeakerdError, counted
from ...config.settings import Settings
from ...models.bank.store import Store
from ...models.bank.transfer import export_bank, import_bank
from ...models.bank.voiceprints import read_gallery, remake_voiceprints
from ...models.scoring.model import load_model
from ..terminal import complain, say, track


def export_to(file: Path, settings: Settings) -> None:
    copied = export_bank(settings.bank, file, track)
    say(f"wrote {counted(copied, 'speaker')} to {file}; it holds their speech, so keep it private")


def import_from(file: Path, settings: Settings, *, replace: bool) -> int:
    copied, faults = import_bank(file, settings.bank, load_model(settings), track, replace=replace)
    for fault in faults:
        complain(fault)
    say(f"imported {counted(copied, 'speaker')}")
    return 2 if faults else 0


def check_bank(settings: Settings) -> int:
    status = 0
    with Store(settings.bank) as bank:
        bank.database.check(thorough=True)
        speakers = bank.ids()
        for speaker in track(speakers, "checking", len(speakers)):
            try:
                if not [clip.recording() for clip in bank.clips(speaker)]:
                    raise SpeakerdError("no speech is stored; enrol them again")
            except SpeakerdError as error:
                complain(f"{speaker}: {error}")
                status = 2
        read_gallery(bank, load_model(settings))
    if not status:
        say(f"{bank.name} is whole, with {counted(len(speakers), 'speaker')}")
    return status


def rebuild_bank(settings: Settings) -> None:
    model = load_model(settings)
    with Store(settings.bank) as bank:
        remake_voiceprints(bank, model, speakers := bank.ids(), track)
        bank.drop_other_models(model.id)
    say(f"made {counted(len(speakers), 'voiceprint')} for {model.id}")
