"""`speakerd bank export`, `import`, `check` and `rebuild`."""

from dataclasses import asdict
from pathlib import Path

from ...config.errors import SpeakerdError, counted
from ...config.settings import Settings
from ...library.bank import Bank
from ...models.bank.history import Actor
from ...models.bank.store import Store
from ...models.bank.transfer import export_bank, import_bank
from ...models.bank.voiceprints import read_gallery, remake_voiceprints
from ...models.scoring.model import load_model
from ..opening import INTERFACE
from ..terminal import complain, say, say_json, track


def export_to(file: Path, settings: Settings) -> None:
    copied = export_bank(settings.bank, file, track)
    say(f"wrote {counted(copied, 'speaker')} to {file}; it holds their speech, so keep it private")


def import_from(file: Path, settings: Settings, *, replace: bool) -> int:
    actor = Actor(INTERFACE, settings.history_days)
    copied, faults = import_bank(file, settings.bank, actor, load_model(settings), track, replace=replace)
    for fault in faults:
        complain(fault)
    say(f"imported {counted(copied, 'speaker')}")
    return 2 if faults else 0


def check_bank(settings: Settings, *, is_quiet: bool) -> int:
    status = 0
    with Store(settings.bank) as bank:
        bank.database.check(thorough=True)
        speakers = bank.ids()
        for speaker in track(speakers, "checking", len(speakers)):
            try:
                for clip in bank.clips(speaker):
                    clip.recording()
            except SpeakerdError as error:
                complain(f"{speaker}: {error}")
                status = 2
        read_gallery(bank, load_model(settings))
    if not (status or is_quiet):
        say(f"{bank.name} is whole, with {counted(len(speakers), 'speaker')}")
    return status


def list_duplicates(bank: Bank, *, as_json: bool) -> None:
    found = bank.duplicates()
    for speaker, matches in found.items():
        if as_json:
            say_json({"speaker": speaker, "matches": list(map(asdict, matches))})
        else:
            others = ", ".join(f"{each.speaker} (score {each.score:.1f})" for each in matches)
            say(f"{speaker} sounds like {others}")
    if not (found or as_json):
        say("no voice seems to be enrolled twice")


def rebuild_bank(settings: Settings) -> None:
    model = load_model(settings)
    with Store(settings.bank) as bank:
        remake_voiceprints(bank, model, speakers := bank.ids(), track)
        bank.drop_other_models(model.id)
    say(f"made {counted(len(speakers), 'voiceprint')} for {model.id}")
