"""What users are told about the neural model."""

from ...config.settings import Settings

UNCALIBRATED = (
    "this is not the neural model that speakerd was calibrated for, so decisions are cautious; "
    "they get less so as the bank grows, or with `speakerd calibrate`"
)
_GAIN = "`speakerd model install` adds a neural model (28 MB), which more than halves the errors"


def advice(settings: Settings) -> str | None:
    """Unless there is a model, the recogniser would not use one, or the user has turned it off."""
    is_missing = settings.neural_model is None and "neural_model" not in settings.model_fields_set
    return _GAIN if is_missing and settings.recogniser == "adapted" else None
