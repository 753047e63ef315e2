"""Puts a neural model in the user's data folder, whole or not at all."""

import logging
import shutil
import tempfile
from pathlib import Path

lazy import huggingface_hub

from ...config.errors import SpeakerdError
from ...config.settings import installed_neural_model
lazy from .neural_model import NeuralModel, load_neural_model

REPOSITORY = "csukuangfj/speaker-embedding-models"
FILE = "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"


def _download(folder: Path) -> Path:
    # The client logs each retry, and we say the outcome in one line.
    huggingface_hub.logging.set_verbosity(logging.ERROR)
    try:
        return Path(huggingface_hub.hf_hub_download(REPOSITORY, FILE, local_dir=folder))
    except Exception as error:  # the client passes on those of HTTP, of its own cache and of the disk alike
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
        raise SpeakerdError(
            f"cannot download {FILE} from {REPOSITORY}: {cause}; or fetch it yourself, and use --from"
        ) from error


def install(source: Path | None) -> NeuralModel:
    """From a file, or else from Hugging Face."""
    target = installed_neural_model()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as aside:
            file = source or _download(Path(aside))
            try:
                model = load_neural_model(file)
            except SpeakerdError as error:
                raise (
                    error if source else SpeakerdError(f"the download from {REPOSITORY} is damaged")
                ) from None
            (Path(shutil.copyfile(source, Path(aside, "copy"))) if source else file).replace(target)
    except OSError as error:
        raise SpeakerdError(f"cannot install the model as {target}: {error.strerror}") from error
    return model


def remove() -> Path:
    if not (target := installed_neural_model()).is_file():
        raise SpeakerdError("no neural model is installed")
    target.unlink()
    return target
