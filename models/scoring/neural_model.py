"""Loads a neural model, and finds out from what it computes whether it is the one that was calibrated."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from ...config.errors import SpeakerdError
from ...dsp.audio.files import Recording
from ...dsp.types import Floats
from ..recognisers.adapted.supervector import unit
from ..recognisers.neural import Embedder

VOICES = Path(__file__).parents[1] / "shipped/voices"
FINGERPRINT = VOICES.parent / "campplus.json"

_VOICES = ("slt", "rms", "awb", "kal16")
_PIECE_S = 2
_FINGERPRINT_DIMENSIONS = 48
_LEAST_AGREEMENT = 0.99  # of the fingerprints, as a cosine; chosen by hand
_LEAST_SEPARATION = 0.05  # between the cosines of one voice and of two, in a model that tells speakers apart


@dataclass(frozen=True)
class NeuralModel:
    embedder: Embedder
    digest: bytes
    is_calibrated: bool
    # What brings this model's cosines near those of the calibrated one.
    scale: float = 1
    offset: float = 0

    @property
    def name(self) -> str:
        return "campplus" if self.is_calibrated else "other"


def _embed(embedder: Embedder, voice: str, piece: int) -> Floats:
    samples, rate = soundfile.read(VOICES / f"{voice}-call.opus", dtype="float32")
    return unit(embedder.embed([Recording(samples[piece * _PIECE_S * rate :][: _PIECE_S * rate], rate)]))


def _typical_cosines(embedder: Embedder) -> tuple[float, float]:
    """Between two pieces of one shipped voice, and of two voices."""
    first, second = (np.array([_embed(embedder, voice, piece) for voice in _VOICES]) for piece in (0, 1))
    found, is_same = first @ second.T, np.eye(len(_VOICES), dtype=bool)
    return float(found[is_same].mean()), float(found[~is_same].mean())


def fingerprint(embedder: Embedder) -> dict[str, list[float]]:
    """What FINGERPRINT holds for the calibrated model."""
    start = _embed(embedder, _VOICES[0], 0)[:_FINGERPRINT_DIMENSIONS].tolist()
    return {
        "embedding": np.round(start, 4).tolist(),
        "cosines": np.round(_typical_cosines(embedder), 4).tolist(),
    }


def load_neural_model(file: Path) -> NeuralModel:
    try:
        with file.open("rb") as opened:
            digest = hashlib.file_digest(opened, "sha256").digest()
    except OSError as error:
        raise SpeakerdError(f"cannot read the neural model {file}: {error.strerror}") from error
    embedder, expected = Embedder(file), json.loads(FINGERPRINT.read_text())
    start, wanted = (
        _embed(embedder, _VOICES[0], 0)[:_FINGERPRINT_DIMENSIONS],
        np.array(expected["embedding"], np.float32),
    )
    if len(start) == len(wanted) and unit(start) @ unit(wanted) >= _LEAST_AGREEMENT:
        return NeuralModel(embedder, digest, is_calibrated=True)
    (same, different), (wanted_same, wanted_different) = _typical_cosines(embedder), expected["cosines"]
    if not same - different >= _LEAST_SEPARATION:
        raise SpeakerdError(f"{file} loads, but does not tell the test voices apart")
    scale = (wanted_same - wanted_different) / (same - different)
    return NeuralModel(embedder, digest, False, scale, wanted_different - scale * different)
