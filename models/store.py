"""A trained model on disk: gate.npz, and for each recogniser NAME.npz and NAME.json (its calibration)."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ..config.errors import SpeakerdError
from ..dsp.gate import Gate
from ..dsp.types import Floats, Ints
from .adapted import Adapted
from .calibration import Calibration
from .multicondition import Multicondition
from .recogniser import QUALITY, Arrays, Recogniser

SHIPPED = Path(__file__).parent / "shipped"
RECOGNISERS: dict[str, Callable[[Gate, Arrays], Recogniser]] = {
    "adapted": Adapted,
    "multicondition": Multicondition,
}

_HALF_PRECISION_FROM = 100_000  # numbers in an array


@dataclass(frozen=True)
class Model:
    id: str  # changes with anything that changes a voiceprint
    gate: Gate
    recogniser: Recogniser
    calibration: Calibration

    def compare(self, evidence: Floats, pairs: Ints) -> tuple[Floats, Floats]:
        """Raw scores [rows, speakers], and the log-likelihood ratio that each pair of rows is one voice."""
        raw, likeness = self.recogniser.score(evidence, pairs)
        first, second = evidence[:, :QUALITY][pairs.T]
        return raw, self.calibration.same_voice(likeness, first, second)


def save_arrays(folder: Path, name: str, arrays: Arrays) -> None:
    def compact(array: np.ndarray) -> np.ndarray:
        return (
            array.astype(np.float16)
            if array.dtype.kind == "f" and array.size >= _HALF_PRECISION_FROM
            else array
        )

    np.savez_compressed(
        folder / f"{name}.npz", allow_pickle=False, **{key: compact(each) for key, each in arrays.items()}
    )


def save_calibration(folder: Path, name: str, calibration: Calibration) -> None:
    rounded = {key: each.astype(float).round(5).tolist() for key, each in asdict(calibration).items()}
    (folder / f"{name}.json").write_text(json.dumps(rounded) + "\n")


def _arrays(data: bytes) -> Arrays:
    stored = np.load(io.BytesIO(data), allow_pickle=False).items()
    return {key: array.astype(np.float32) if array.dtype.kind == "f" else array for key, array in stored}


def load_recogniser(folder: Path, name: str) -> tuple[str, Gate, Recogniser]:
    """All of a Model but the calibration."""
    gate_data, data = ((folder / f"{each}.npz").read_bytes() for each in ("gate", name))
    gate = Gate.from_arrays(_arrays(gate_data))
    return (
        f"{name}-{hashlib.sha256(gate_data + data).hexdigest()[:12]}",
        gate,
        RECOGNISERS[name](gate, _arrays(data)),
    )


def load_model(name: str, folder: Path | None = None) -> Model:
    folder = folder or SHIPPED
    try:
        fitted = json.loads((folder / f"{name}.json").read_text())
        calibration = Calibration(**{key: np.array(each, np.float32) for key, each in fitted.items()})
        return Model(*load_recogniser(folder, name), calibration)
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise SpeakerdError(f"{folder} is not a model made by `speakerd train`: {error}") from error
