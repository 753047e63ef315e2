"""What may need mending in a bank and its model, for `speakerd doctor` and the web page."""

import stat
from pathlib import Path

from ..config.errors import SpeakerdError, counted
from ..config.settings import Settings
from ..models.bank.store import Store
from ..models.scoring.gallery import Gallery
from ..models.scoring.model import Model

UNCALIBRATED = (
    "this is not the neural model that speakerd was calibrated for, so decisions are cautious; "
    "they get less so as the bank grows, or with `speakerd calibrate`"
)
_GAIN = "`speakerd model install` adds a neural model (28 MB), which more than halves the errors"


def neural_advice(settings: Settings) -> str | None:
    """Unless there is a model, the recogniser would not use one, or the user has turned it off."""
    is_missing = settings.neural_model is None and "neural_model" not in settings.model_fields_set
    return _GAIN if is_missing and settings.recogniser == "adapted" else None


def describe_neural_model(settings: Settings, model: Model) -> str:
    if not (opinion := model.second_opinion):
        return f"none; {tip}" if (tip := neural_advice(settings)) else "not used"
    file = settings.neural_file
    return f"CAM++, from {file}" if opinion.network.is_calibrated else f"{file}; {UNCALIBRATED}"


def describe_bank(settings: Settings, model: Model, gallery: Gallery) -> str:
    """Raises if it needs mending."""
    with Store(settings.bank, check=False) as bank:
        speakers = bank.speakers()
        if bank.cache.calibrated_models() and not gallery.sites:
            raise SpeakerdError("its calibration is for another model; run `speakerd calibrate` again")
    if isinstance(settings.bank, Path) and settings.bank.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise SpeakerdError(f"others can read the speech in it; run chmod 600 {settings.bank}")
    if not any(each.state == "enrolled" for each in speakers):
        raise SpeakerdError("nobody is enrolled; run `speakerd enroll`")
    for feed, rules in settings.feed.items():
        if rules.group and rules.group not in gallery.groups:
            raise SpeakerdError(
                f"nobody is in {rules.group!r}, the group of feed {feed}; see `speakerd bank group`"
            )
    return f"{counted(len(speakers), 'speaker')} in {bank.name}, model {model.id}"
