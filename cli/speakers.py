"""`speakerd speakers` and `speakerd forget`."""

from collections.abc import Sequence
from dataclasses import asdict

from ..config.messages import speaker_id
from ..config.settings import Settings
from ..models.bank import Bank
from .terminal import complain, say, say_json


def list_speakers(settings: Settings, *, as_json: bool) -> None:
    with Bank(settings.bank) as bank:
        speakers = bank.speakers()
    if not speakers:
        complain("nobody is enrolled")
    width = max((len(speaker.id) for speaker in speakers), default=0)
    for speaker in speakers:
        if as_json:
            say_json(asdict(speaker))
        else:
            speech = (
                f"{speaker.speech_s:5.1f} s of speech in {speaker.clips} clip{'s' * (speaker.clips != 1)}"
            )
            say(f"{speaker.id:{width}}  {speech}, {speaker.rate // 1000} kHz, updated {speaker.updated} UTC")


def forget_speakers(names: Sequence[str], settings: Settings) -> None:
    with Bank(settings.bank) as bank:
        bank.forget([speaker_id(name) for name in names])
    say(f"forgot {', '.join(names)}; restart a running daemon for it to forget too")
