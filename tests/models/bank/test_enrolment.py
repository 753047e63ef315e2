import numpy as np
import pytest

from speakerd.dsp import degrade
from speakerd.dsp.audio.files import Recording
from speakerd.models.bank.enrolment import TWO_PEOPLE, assess, find_twin, prepare
from support.speech import excerpt, joined


def test_enrolment_measures_and_warns(scorer, people):
    model = scorer.model
    (ann, cat) = (people.enrols(name) for name in ("ann", "cat"))

    def assessed(*recordings, earlier=()):
        return assess([prepare(each, model) for each in recordings], earlier, model)

    noise = degrade.white_noise(len(ann.samples), np.random.default_rng(0))
    noisy = assessed(Recording(degrade.add_noise(ann.samples, 16000, noise, 8), 16000))
    assert (noisy.snr_db, noisy.warnings[0][:5]) == (pytest.approx(8, abs=2), "noisy")
    assert (
        assessed(Recording(np.clip(ann.samples / ann.samples.std(), -2, 2), 16000))
        .warnings[0]
        .startswith("clipped")
    )
    assert assessed(ann, people.says("ann")).warnings == []
    assert assessed(joined(ann, excerpt(cat, 0, 12))).warnings == [TWO_PEOPLE]
    assert assessed(cat, earlier=[prepare(ann, model).clip]).warnings == [TWO_PEOPLE]
    again = [prepare(people.says("ann", take), model).clip for take in range(2)]
    assert [find_twin(name, again, scorer, scorer.candidates("file")) for name in ("annie", "ann")] == [
        "ann",
        None,
    ]
