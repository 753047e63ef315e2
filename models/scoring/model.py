"""A trained model, and its files.

A recogniser needs gate.npz, place.npz, its own NAME.npz and its calibration NAME.json, and no others.
With a neural model, `adapted` also needs fused.json, and `neural` needs neural.json.
"""

import io
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...config.errors import SpeakerdError
from ...config.settings import Settings
from ...dsp.gate import Gate
from ...dsp.types import Floats, Ints
from ..recognisers.adapted.recogniser import Adapted
from ..recognisers.adapted.supervector import unit
from ..recognisers.channel_meter import ChannelMeter
from ..recognisers.interface import Arrays, Probe, Recogniser
from ..recognisers.maker import VoiceprintMaker
from ..recognisers.multicondition import Multicondition
from ..recognisers.sphericity import Sphericity
from .calibration import Calibration, fused
from .model_id import model_id
from .neural_model import NeuralModel, load_neural_model
from .queries import Embedding, heard_part

SHIPPED = Path(__file__).parents[1] / "shipped"
RECOGNISERS: dict[str, Callable[[Gate, Arrays, Settings], Recogniser]] = {
    "adapted": Adapted,
    "multicondition": Multicondition,
    "sphericity": Sphericity,
}

_HALF_PRECISION_FROM = 100_000  # an array with this many numbers is saved as float16

# Decades of caution, chosen by hand.
_VARIANT_MARGIN = 1.0  # for a recogniser whose settings differ from the calibrated ones
_PAPERS_MARGIN = 0.5  # their impostor scores vary more between sites than the fit's sites show
_UNHEARD_MARGINS = {"fused": 0.5, "neural": 1000.0}  # for the GMM alone, where the network could be asked
_OTHER_NETWORK_MARGIN, _OTHER_NETWORK_ALONE = 0.5, 1.5  # the second fades as the bank grows


@dataclass(frozen=True)
class SecondOpinion:
    """A neural model, and the calibration of its scores fused with the GMM's."""

    network: NeuralModel
    calibration: Calibration

    def fuse(self, raw: Floats, cosines: Floats, quality: Floats) -> Floats:
        return fused(
            raw, self.network.scale * cosines + self.network.offset, quality, self.calibration.fusion
        )


@dataclass(frozen=True)
class Model(VoiceprintMaker):
    calibration: Calibration  # of the recogniser alone
    second_opinion: SecondOpinion | None = None

    def same_voice(
        self, probe: Probe, quality: Floats, pairs: Ints, embedded: Mapping[int, Embedding] | None = None
    ) -> Floats:
        """The LLR that each pair of rows is one voice. `embedded` has the rows that the network heard."""
        if not len(pairs):
            return np.empty(0, np.float32)
        similarity = probe.similarity(pairs)
        llrs = self.calibration.same_voice(similarity, *quality[pairs.T])
        heard = [
            at for at, (a, b) in enumerate(pairs.tolist()) if embedded and a in embedded and b in embedded
        ]
        if self.second_opinion and embedded and heard:
            sides = [[embedded[row] for row in side] for side in pairs[heard].T.tolist()]
            cosines = np.vecdot(*unit(np.array([[each.vector for each in side] for side in sides])))
            first, second = map(heard_part, quality[pairs[heard].T], sides, strict=True)
            both = self.second_opinion.fuse(similarity[heard], cosines, second)
            llrs[heard] = self.second_opinion.calibration.same_voice(both, first, second)
        return llrs


def save_arrays(folder: Path, name: str, arrays: Arrays) -> None:
    def compact(array: np.ndarray) -> np.ndarray:
        is_large = array.dtype == np.float32 and array.size >= _HALF_PRECISION_FROM
        return array.astype(np.float16) if is_large else array

    np.savez_compressed(
        folder / f"{name}.npz", allow_pickle=False, **{key: compact(each) for key, each in arrays.items()}
    )


def _arrays(data: bytes) -> Arrays:
    stored = np.load(io.BytesIO(data), allow_pickle=False).items()
    return {key: array.astype(np.float32) if array.dtype.kind == "f" else array for key, array in stored}


def load_maker(settings: Settings, network: NeuralModel | None) -> VoiceprintMaker:
    name, folder = settings.gmm, settings.model or SHIPPED
    data = [(folder / f"{each}.npz").read_bytes() for each in ("gate", "place", name)]
    gate, meter, arrays = map(_arrays, data)
    recogniser = RECOGNISERS[name](Gate.from_arrays(gate), arrays, settings)
    if network:
        name, data = f"{settings.recogniser}+{network.name}", [*data, network.digest]
    identity = model_id(name, data, recogniser.variant)
    return VoiceprintMaker(
        identity, recogniser, ChannelMeter.from_arrays(meter), network.embedder if network else None
    )


def _second_opinion(network: NeuralModel, file: Path) -> SecondOpinion:
    """A model that was trained without a network borrows the shipped calibration, with the same caution as
    a network that is not the calibrated one."""
    calibration = Calibration.from_json((file if file.exists() else SHIPPED / file.name).read_text())
    if not (network.is_calibrated and file.exists()):
        usual = calibration.normalisation
        cautious = usual._replace(alone=usual.alone + _OTHER_NETWORK_ALONE)
        calibration = replace(calibration, normalisation=cautious, margin=_OTHER_NETWORK_MARGIN)
    return SecondOpinion(network, calibration)


def load_model(settings: Settings) -> Model:
    folder, file = settings.model or SHIPPED, settings.neural_file
    network = load_neural_model(file) if file else None
    try:
        calibration = Calibration.from_json((folder / f"{settings.gmm}.json").read_text())
        maker, margin, opinion = load_maker(settings, network), 0.0, None
        if network:
            kind = "neural" if settings.recogniser == "neural" else "fused"
            margin, opinion = _UNHEARD_MARGINS[kind], _second_opinion(network, folder / f"{kind}.json")
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise SpeakerdError(
            f"{folder} is not a model made by this version's `speakerd train`: {error}"
        ) from error
    margin += _VARIANT_MARGIN * bool(maker.recogniser.variant) + _PAPERS_MARGIN * (settings.gmm != "adapted")
    return Model(**vars(maker), calibration=replace(calibration, margin=margin), second_opinion=opinion)
