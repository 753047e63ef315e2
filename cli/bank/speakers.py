"""Listing, forgetting and grouping speakers."""

from collections.abc import Sequence
from dataclasses import asdict

from rich.cells import cell_len, set_cell_size

from ...config.errors import counted
from ...config.messages import speaker_id
from ...config.settings import Settings
from ...library.bank import Bank
from ...models.bank.store import Store
from ..terminal import complain, say, say_json


def list_speakers(settings: Settings, *, as_json: bool) -> None:
    with Bank(settings, create=False) as bank:
        speakers = bank.speakers()
    if not speakers:
        complain("nobody is enrolled")
    width = max((cell_len(speaker.id) for speaker in speakers), default=0)
    for each in speakers:
        if as_json:
            say_json(asdict(each))
        else:
            speech = f"{each.speech_s:5.1f} s of speech in {counted(each.clips, 'clip')}"
            groups = f", in {', '.join(each.groups)}" if each.groups else ""
            name = set_cell_size(each.id, width)  # 李 takes two columns
            say(f"{name}  {speech}, {each.rate // 1000} kHz, updated {each.updated[:10]}{groups}")


def forget_speakers(names: Sequence[str], settings: Settings, *, opt_out: bool) -> None:
    with Bank(settings, create=False) as bank:
        bank.forget(*names, opt_out=opt_out)
    say(f"forgot {', '.join(names)}" + ", who cannot be enrolled again" * opt_out)


def lift_opt_out(name: str, settings: Settings) -> None:
    with Store(settings.bank) as bank:
        bank.opt_in(speaker_id(name))
    say(f"{name} can be enrolled again")


def set_membership(group: str, names: Sequence[str], settings: Settings, *, is_member: bool) -> None:
    with Store(settings.bank) as bank:
        bank.set_membership(speaker_id(group), [speaker_id(name) for name in names], is_member=is_member)
        say(f"{group} now holds {len(bank.groups().get(speaker_id(group), ()))} of the speakers")
