import ctypes
import json
import shutil

import numpy as np
import pytest

from speakerd.config.settings import Settings
from speakerd.models.scoring import model_id
from speakerd.models.scoring.model import RECOGNISERS, SHIPPED, load_model


@pytest.mark.parametrize("recogniser", RECOGNISERS)
def test_a_recogniser_loads_without_the_others_files(tmp_path, recogniser):
    for name in ("gate.npz", "place.npz", f"{recogniser}.npz", f"{recogniser}.json"):
        shutil.copy(SHIPPED / name, tmp_path)
    alone, shipped = (load_model(Settings(recogniser=recogniser, model=each)) for each in (tmp_path, None))
    assert alone.id == shipped.id


def test_the_voiceprint_code_is_pinned():
    assert json.loads(model_id.PIN.read_text())["digest"] == model_id.code_digest(), (
        "run scripts/pin_voiceprints.py"
    )


@pytest.mark.parametrize(
    "file", ["dsp/cepstrum.py", "dsp/audio/g711.py", "models/recognisers/adapted/recogniser.py"]
)
def test_a_constant_changed_in_the_code_changes_the_model_id(tmp_path, monkeypatch, file):
    for folder in ("config", "dsp", "models"):
        shutil.copytree(model_id.ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.npz"))
    monkeypatch.setattr(model_id, "ROOT", tmp_path)
    monkeypatch.setattr(model_id, "_code_revision", model_id._code_revision.__wrapped__)
    before = load_model(Settings()).id
    (tmp_path / file).write_text((tmp_path / file).read_text().replace("1", "2", 1))
    assert load_model(Settings()).id != before


@pytest.mark.filterwarnings("error")
def test_comparing_voices_gives_no_warning_whatever_the_stack_holds():
    class Litter(ctypes.Structure):
        _fields_ = [("signalling_nans", ctypes.c_uint32 * 16384)]

    quality = np.array([[100, 300, 0, 300]], np.float32)
    ctypes.CDLL(None).getpid(Litter((0x7F800001,) * 16384))
    assert np.isfinite(load_model(Settings()).calibration.same_voice(np.ones(1), quality, quality)).all()
