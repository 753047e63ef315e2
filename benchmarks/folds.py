"""Models whose calibration leaves out a quarter of the dev speakers, so that those can be tested on it."""

from functools import cache
from pathlib import Path

import numpy as np

from speakerd.config.settings import Settings
from speakerd.models.parallel import untracked
from speakerd.models.scoring.model import RECOGNISERS, SHIPPED
from speakerd.models.scoring.neural_model import load_neural_model
from speakerd.models.training.build import Builder, calibrations
from speakerd.models.training.calibration import fit_calibration
from speakerd.models.training.corpus import Corpus, read_dev

from .material import Material

FOLDS = 4


@cache
def _fit(corpus: Path, neural_model: Path | None, folders: tuple[Path, ...]) -> None:
    dev, builder = read_dev(corpus), Builder(Corpus.read(corpus), 0, 1, untracked)
    network, everyone = load_neural_model(neural_model) if neural_model else None, np.arange(len(dev))
    for name in RECOGNISERS:
        maker, kinds = calibrations(SHIPPED, name, network)
        trials = builder.trials(maker, dev)
        for fold, folder in enumerate(folders):
            folder.mkdir(parents=True, exist_ok=True)
            for arrays in SHIPPED.glob("*.npz"):
                arrays.copy_into(folder)
            for file, kind in kinds.items():
                calibration = fit_calibration(trials, everyone[everyone % FOLDS != fold], kind)
                (folder / f"{file}.json").write_text(calibration.to_json())


def fold_settings(material: Material, name: str) -> list[Settings]:
    """The dev speaker at index i is left out of the model at i % FOLDS."""
    folders = tuple(material.folder / f"fold-{fold}" for fold in range(FOLDS))
    if not all((folder / f"{name}.json").exists() for folder in folders):
        _fit(material.corpus, material.neural_model, folders)
    return [material.configured(name, model=folder) for folder in folders]
