import numpy as np
import pytest

from speakerd.config.errors import SpeakerdError
from speakerd.dsp.network import Network
from speakerd.models.training import processing
from speakerd.models.training.calibration import upper_quantile
from speakerd.models.training.channel_meter import Group, Hearing, fit_ambience
from speakerd.models.training.corpus import read_audio
from speakerd.models.training.descent import gradients, without_dead_units
from support.speech import synthetic


def test_gradients_agree_with_finite_differences():
    random = np.random.default_rng(0)
    network = Network(
        [(random.normal(size=shape), random.normal(size=shape[1])) for shape in ((4, 6), (6, 5), (5, 2))]
    )
    inputs, targets = random.normal(size=(30, 4)), random.normal(size=(30, 2))

    def loss():
        return ((Network(network.layers)(inputs) - targets) ** 2).sum(1).mean() / 2

    found = gradients(network, (inputs, lambda outputs: outputs - targets))
    for array, gradient in zip((array for layer in network.layers for array in layer), found, strict=True):
        direction, before = random.normal(size=array.shape) * 1e-7, loss()
        array += direction
        assert np.isclose(loss() - before, (gradient * direction).sum(), rtol=1e-3)


def test_dropping_dead_units_changes_no_output():
    random = np.random.default_rng(0)
    weights, bias = random.standard_normal((4, 8), np.float32), np.zeros(8, np.float32)
    weights[:, 2], bias[2], bias[5] = 0, 1, -100  # one is always the same, and one never fires
    network = Network([(weights, bias), (random.standard_normal((8, 3), np.float32), np.ones(3, np.float32))])
    seen, unseen = random.standard_normal((2, 500, 4), np.float32)
    pruned = without_dead_units(network, seen)
    assert [weights.shape for weights, _ in pruned.layers] == [(4, 6), (6, 3)]
    assert np.allclose(pruned(unseen), network(unseen), atol=1e-4)


def test_quantile_regression_leaves_the_asked_share_above():
    random = np.random.default_rng(0)
    spread = random.uniform(1, 3, 200_000)
    terms, scores = np.column_stack([np.ones_like(spread), spread]), random.normal(0, spread)
    above = scores > terms @ upper_quantile(terms, scores, 0.01)
    for half in (spread < 2, spread >= 2):
        assert 0.007 < above[half].mean() < 0.0115


def test_a_folder_that_the_corpus_lacks_points_to_its_layout(tmp_path):
    with pytest.raises(SpeakerdError, match="gives its layout"):
        read_audio(tmp_path / "train/noise")
    assert read_audio(tmp_path / "bilingual", is_optional=True) == []


@pytest.mark.parametrize("process", dict.fromkeys(processing.PROCESSES))
def test_gear_changes_speech_but_keeps_its_timing_and_bears_silence(process):
    speech, random = synthetic("slt").samples, np.random.default_rng(0)
    heard = process(speech, random)
    assert (heard.dtype, heard.shape) == (speech.dtype, speech.shape)
    assert 0.7 < np.corrcoef(speech, heard)[0, 1] < 0.99999
    assert not process(0 * speech, random).any()


def test_ambience_follows_the_place_and_not_the_voice():
    random, (place, voice) = np.random.default_rng(0), np.eye(30)[:2]

    def hearing(where):
        return Hearing(
            None, where * place + random.normal(size=(4, 1)) * 3 * voice + random.normal(0, 0.1, (4, 30)), 0
        )

    axes = fit_ambience([Group(True, hearing(0), hearing(random.normal())) for _ in range(2000)])
    of_place, of_voice = axes[0] + [place, 3 * voice] @ axes[1:]
    assert of_place @ of_place > 20 * of_voice @ of_voice
