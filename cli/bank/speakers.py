"""Listing speakers and their clips, and grouping them."""

from collections.abc import Sequence
from dataclasses import asdict

from rich.cells import cell_len, set_cell_size

from ...config.errors import counted
from ...config.messages import speaker_id
from ...config.records import Speaker
from ...library.bank import Bank
from ...models.bank.store import Store
from ..terminal import complain, say, say_json, say_table


def _describe(speaker: Speaker) -> str:
    notes = [
        f"{speaker.speech_s:5.1f} s of speech in {counted(speaker.clips, 'clip')}",
        f"{speaker.rate // 1000} kHz" if speaker.clips else "",
        f"enrolling ({speaker.progress:.0%})" if speaker.state == "enrolling" else "",
        f"quality {speaker.quality}" if speaker.quality else "",
        f"updated {speaker.updated[:10]}",
        f"in {', '.join(speaker.groups)}" if speaker.groups else "",
        f"consented {speaker.consent_date}" if speaker.consent_date else "",
        f"last recognised {speaker.last_recognised[:10]}" if speaker.last_recognised else "",
        f"expires {speaker.expires[:10]}" if speaker.expires else "",
        speaker.person,
    ]
    return ", ".join(filter(None, notes))


def list_speakers(bank: Bank, *, as_json: bool) -> None:
    if not (speakers := bank.speakers()):
        complain("nobody is enrolled")
    width = max((cell_len(speaker.id) for speaker in speakers), default=0)
    for each in speakers:
        if as_json:
            say_json(asdict(each))
        else:
            say(f"{set_cell_size(each.id, width)}  {_describe(each)}")  # 李 takes two columns


def list_clips(bank: Bank, speaker: str, *, as_json: bool) -> None:
    clips = bank.clips(speaker)
    if as_json:
        for each in clips:
            say_json(asdict(each))
        return
    rows = [
        [
            each.id,
            each.added[:10],
            f"{each.speech_s:.1f} s",
            f"{each.rate // 1000} kHz",
            each.quality or "-",
            each.source or "-",
        ]
        for each in clips
    ]
    say_table(["clip", "added", "speech", "rate", "quality", "source"], rows)


def set_membership(bank: Bank, group: str, names: Sequence[str], *, is_member: bool) -> None:
    with Store(bank.settings.bank, bank.actor, check=False) as store:
        store.set_membership(speaker_id(group), [speaker_id(name) for name in names], is_member=is_member)
        say(f"{group} now holds {len(store.groups().get(speaker_id(group), ()))} of the speakers")
