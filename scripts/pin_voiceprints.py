"""Run after changing code that makes voiceprints, so that the model id changes only if they have.

It enrols the demo's voices anew, and scores the demo's calls against those voiceprints and against the ones
kept in pinned_voiceprints.npz. If the scores agree, banks keep their voiceprints and site calibrations.
Otherwise every model gets a new id. Pass --new for a change that these voices and default settings miss.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from speakerd.config.settings import Settings
from speakerd.dsp import degrade
from speakerd.dsp.audio.files import Recording, read_recording
from speakerd.dsp.types import NARROW_RATE
from speakerd.models.bank.clip import Clip
from speakerd.models.scoring.gallery import Gallery
from speakerd.models.scoring.model import RECOGNISERS, Model, load_model
from speakerd.models.scoring.model_id import PIN, code_digest
from speakerd.models.scoring.scorer import Scorer
from speakerd.models.streaming.files import recognise

VOICES = Path(__file__).parents[1] / "models/shipped/voices"
PINNED = Path(__file__).with_name("pinned_voiceprints.npz")
TOLERANCE = 0.02  # well over what another processor's rounding does to an LLR


def voices(use: str) -> list[Recording]:
    """One as it is, one by telephone and one in noise."""
    clean, phoned, noisy = (read_recording(VOICES / f"{name}-{use}.opus") for name in ("slt", "rms", "awb"))
    noise = degrade.white_noise(len(noisy.samples), np.random.default_rng(0))
    return [
        Recording(clean.samples[::3], clean.rate // 3),
        Recording(degrade.telephone(phoned.samples, phoned.rate), NARROW_RATE),
        Recording(degrade.add_noise(noisy.samples, noisy.rate, noise, 10)[::3], noisy.rate // 3),
    ]


def scores(voiceprints: np.ndarray, model: Model, settings: Settings) -> np.ndarray:
    records = voiceprints.view(model.voiceprint)[:, 0]
    scorer = Scorer(model, Gallery(["a", "b", "c"], records), settings)
    wholes = [each.whole for each in recognise(voices("call"), scorer) if each.whole]
    return np.array([(each.scores.llr, each.scores.far_decades) for each in wholes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--new", action="store_true", help="give every model a new id regardless")
    has_changed, pinned, fresh = parser.parse_args().new, np.load(PINNED), {}
    for name in RECOGNISERS:
        settings = Settings.model_construct().model_copy(update={"recogniser": name})
        model = load_model(settings)
        made = [model.enrol([Clip.compress(each, 0).recording()]).tobytes() for each in voices("enrol")]
        fresh[name] = np.array([np.frombuffer(each, np.uint8) for each in made])
        difference = np.inf
        if name in pinned and pinned[name].shape == fresh[name].shape:
            difference = np.abs(
                scores(fresh[name], model, settings) - scores(pinned[name], model, settings)
            ).max()
        print(f"{name}: scores differ by {difference:.4f}")
        has_changed |= not difference <= TOLERANCE
    revision = code_digest()[:12] if has_changed else json.loads(PIN.read_text())["revision"]
    PIN.write_text(json.dumps({"digest": code_digest(), "revision": revision}) + "\n")
    if has_changed:
        np.savez_compressed(PINNED, allow_pickle=False, **fresh)
    print("every model has a new id; say so in the changelog" if has_changed else "the model ids stay")


if __name__ == "__main__":
    main()
