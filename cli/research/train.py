"""`speakerd train`."""

import shutil
import tempfile
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from ...config.errors import SpeakerdError
from ...config.settings import Settings
from ...models.parallel import CORES
from ...models.scoring.neural_model import load_neural_model
from ...models.training.build import build_model
from ..terminal import say, track


def train_model(settings: Settings, out: Path, seed: int, effort: float) -> None:
    corpus, began = settings.corpus_folder, time.monotonic()
    network = load_neural_model(settings.neural_model) if settings.neural_model else None
    if network and not network.is_calibrated:
        network = None  # its calibration would be taken for that of the usual model
    try:
        out.mkdir(parents=True, exist_ok=True)
        # Built aside, so that a failure leaves a model that is already there whole.
        with tempfile.TemporaryDirectory(dir=out) as aside, threadpool_limits(CORES):
            build_model(corpus, Path(aside), network, seed, effort, track)
            for file in Path(aside).iterdir():
                shutil.move(file, out / file.name)
    except OSError as error:
        raise SpeakerdError(f"cannot write the model to {out}: {error.strerror}") from error
    say(f"wrote the model to {out} in {(time.monotonic() - began) / 60:.1f} minutes")
