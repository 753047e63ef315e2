"""A trained model, and its files.

A recogniser needs gate.npz, place.npz, its own NAME.npz and its calibration NAME.json, and no others.
"""

import io
import json
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...config.errors import SpeakerdError
from ...config.settings import Settings
from ...dsp.audio.files import Recording
from ...dsp.gate import Gate
from ...dsp.types import Floats, Ints
from ..recognisers.adapted.recogniser import Adapted
from ..recognisers.interface import Arrays, Probe, Recogniser, Voiceprints
from ..recognisers.multicondition import Multicondition
from ..recognisers.place import PlaceMeter
from ..recognisers.sphericity import Sphericity
from .calibration import Calibration
from .model_id import model_id
from .second_opinion import SecondOpinion

SHIPPED = Path(__file__).parents[1] / "shipped"
RECOGNISERS: dict[str, Callable[[Gate, Arrays, Settings], Recogniser]] = {
    "adapted": Adapted,
    "multicondition": Multicondition,
    "sphericity": Sphericity,
}

_FITTED = {
    "trial": "trial",
    "change": "change",
    "lift": "impostor_shift",
}  # the file's keys, and their fields
_HALF_PRECISION_FROM = 100_000  # an array with this many numbers is saved as float16
_VARIANT_MARGIN = 1.0  # decades of caution for a recogniser whose settings differ from the calibrated ones


@dataclass(frozen=True)
class Model:
    id: str  # changes with anything that changes a voiceprint
    recogniser: Recogniser
    place_meter: PlaceMeter
    calibration: Calibration
    second_opinion: SecondOpinion | None = None

    def enrol(self, clips: Sequence[Recording]) -> Voiceprints:
        voiceprint = self.recogniser.enrol(clips)
        voiceprint["place"] = self.place_meter.measure(clips, self.recogniser.gate)
        return voiceprint

    def same_voice(self, probe: Probe, quality: Floats, pairs: Ints) -> Floats:
        """The LLR that each pair of rows is one voice."""
        if not len(pairs):
            return np.empty(0, np.float32)
        return self.calibration.same_voice(probe.similarity(pairs), *quality[pairs.T])


def save_arrays(folder: Path, name: str, arrays: Arrays) -> None:
    def compact(array: np.ndarray) -> np.ndarray:
        is_large = array.dtype == np.float32 and array.size >= _HALF_PRECISION_FROM
        return array.astype(np.float16) if is_large else array

    np.savez_compressed(
        folder / f"{name}.npz", allow_pickle=False, **{key: compact(each) for key, each in arrays.items()}
    )


def save_calibration(folder: Path, name: str, calibration: Calibration) -> None:
    rounded = {
        key: getattr(calibration, field).astype(float).round(5).tolist() for key, field in _FITTED.items()
    }
    (folder / f"{name}.json").write_text(json.dumps(rounded) + "\n")


def _arrays(data: bytes) -> Arrays:
    stored = np.load(io.BytesIO(data), allow_pickle=False).items()
    return {key: array.astype(np.float32) if array.dtype.kind == "f" else array for key, array in stored}


def load_recogniser(settings: Settings) -> tuple[str, Recogniser, PlaceMeter]:
    """All of a Model but the calibration."""
    name, folder = settings.recogniser, settings.model or SHIPPED
    data = [(folder / f"{each}.npz").read_bytes() for each in ("gate", "place", name)]
    gate, place, arrays = map(_arrays, data)
    recogniser = RECOGNISERS[name](Gate.from_arrays(gate), arrays, settings)
    identity = model_id(name, data, recogniser.variant, recogniser.voiceprint.itemsize)
    return identity, recogniser, PlaceMeter.from_arrays(place)


def load_model(settings: Settings) -> Model:
    folder = settings.model or SHIPPED
    try:
        fitted = json.loads((folder / f"{settings.recogniser}.json").read_text())
        identity, recogniser, place_meter = load_recogniser(settings)
        trial, change, shift = (np.array(fitted[key], np.float32) for key in _FITTED)
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise SpeakerdError(f"{folder} is not a model made by `speakerd train`: {error}") from error
    margin = _VARIANT_MARGIN * bool(recogniser.variant)
    return Model(identity, recogniser, place_meter, Calibration(trial, change, shift, margin))
