"""The papers' methods, against independent references."""

import numpy as np
import pytest
from scipy import linalg, signal

from speakerd.config.errors import SpeakerdError
from speakerd.config.features import canonical_features
from speakerd.dsp import lpc
from speakerd.models.decisions.thresholds import is_enough
from speakerd.models.recognisers.covariance import Parameterisation, sphericity, with_inverses
from speakerd.models.recognisers.quality import QUALITY
from speakerd.models.streaming.files import recognise
from support.speech import VOICES, excerpt, scorer_for, synthetic


@pytest.fixture(scope="module")
def lags():
    voice = signal.resample_poly(excerpt(synthetic("rms"), 1, 2).samples, 8000, synthetic("rms").rate)
    return (
        lpc.measure_lags(voice[None].astype(np.float32), 8000).reshape(-1, lpc.ORDER + 1)[10:60].astype(float)
    )


def test_lags_are_those_of_pre_emphasised_hamming_windows_at_either_rate():
    noise = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).standard_normal(1600)).astype(np.float32)
    window = np.convolve((noise[80:320] - noise[80:320].mean()) * np.hamming(240), [1, -0.95])
    expected = np.correlate(window, window, "full")[len(window) - 1 :][: lpc.ORDER + 1]
    for samples, rate, tolerance in ((noise, 8000, 1e-4), (signal.resample(noise, 3200), 16000, 0.02)):
        found = lpc.measure_lags(samples[None], rate)[0, 0, lpc.ORDER + 1 :]
        assert np.allclose(found / found[0], expected / expected[0], atol=tolerance)


def test_levinson_durbin_agrees_with_the_toeplitz_solver(lags):
    floored = lags * np.r_[1 + 1e-5, np.ones(lpc.ORDER)]
    assert np.allclose(
        lpc.levinson_durbin(lags.T).T, [linalg.solve_toeplitz(r[:-1], r[1:]) for r in floored], atol=1e-6
    )


def cepstrum_of(numerator, denominator):
    """Of a minimum-phase filter, by FFT."""
    gain = np.abs(np.fft.rfft(numerator, 1 << 16) / np.fft.rfft(denominator, 1 << 16))
    return 2 * np.fft.irfft(np.log(gain))[1 : lpc.ORDER + 1]


def test_lpcc_agrees_with_the_fft_cepstrum_and_acw_with_unit_residues(lags):
    plain, weighted = (
        lpc.cepstra(lags.reshape(-1, lpc.LAG_COLUMNS), acw=acw).reshape(-1, lpc.ORDER)
        for acw in (False, True)
    )
    for at, predictor in enumerate(lpc.levinson_durbin(lags.T).T):
        poles = np.roots(denominator := np.r_[1, -predictor])
        numerator = sum(np.poly(np.delete(poles, each)) for each in range(lpc.ORDER)).real
        assert np.allclose(plain[at], cepstrum_of([1], denominator), atol=1e-4)
        assert np.allclose(weighted[at], cepstrum_of(numerator, denominator), atol=1e-4)


@pytest.fixture(scope="module")
def cepstra():
    random = np.random.default_rng(0)
    return [random.normal(1, 1, (500, 20)) @ (np.eye(20) + random.normal(0, 0.2, (20, 20))) for _ in range(2)]


def distance(features, cepstra):
    rows = [np.column_stack([np.ones(len(each)), each]) for each in cepstra]
    both = with_inverses(Parameterisation(features).matrices(np.array([each.T @ each for each in rows])))
    return sphericity(both[:1], both[1:])[0, 0]


@pytest.mark.parametrize(
    ("features", "transform"),
    [
        ("lpcc", lambda c: c),
        ("LPCC3..P", lambda c: c[:, 2:]),
        ("cms", lambda c: c - c.mean(0)),
        ("sigma", lambda c: c / c.std(0)),
        ("cms+pf+sigma", lambda c: (c - c.mean(0)) / c.std(0)),
    ],
)
def test_sphericity_of_accumulated_moments_is_that_of_the_transformed_frames(cepstra, features, transform):
    eigenvalues = linalg.eigvalsh(*(transform(each).T @ transform(each) for each in cepstra))
    assert distance(features, cepstra) == pytest.approx(
        np.log(eigenvalues.mean() * (1 / eigenvalues).mean()), abs=1e-5
    )


@pytest.mark.parametrize("weighting", ["lw", "bpl", "pf"])
def test_fixed_weightings_tie(cepstra, weighting):
    assert distance(f"cms+{weighting}", cepstra) == pytest.approx(distance("cms", cepstra))


def test_features_are_composed_by_name():
    assert canonical_features("ACW + CMS + \N{GREEK SMALL LETTER SIGMA}-LPCC") == "cms+acw+sigma"
    with pytest.raises(SpeakerdError, match="any of"):
        canonical_features("cms+mfcc")


def test_a_near_singular_matrix_is_not_enough_speech(bank):
    scorer = scorer_for(bank, recogniser="sphericity")
    (report,) = recognise([synthetic("slt")], scorer)
    assert is_enough(report.whole)
    few = np.column_stack([np.ones(18), np.random.default_rng(0).normal(size=(18, 20))])
    report.total[QUALITY:] = (few.T @ few).ravel()
    (report.whole,) = scorer.score([report.query_for(report.total)])
    assert report.naming.decision == "not_enough_speech"


@pytest.mark.parametrize(
    "variant",
    [
        {"recogniser": "multicondition", "conditions_pooled": True},
        {"recogniser": "multicondition", "conditions_db": "25, 5"},
        {"recogniser": "multicondition", "conditions_noise": VOICES / "kal16-call.opus"},
        {"recogniser": "sphericity", "features": "lpcc3+cms+sigma"},
    ],
    ids=str,
)
def test_each_variant_makes_its_own_voiceprints_and_is_more_cautious(bank, variant):
    scorers = [scorer_for(bank, **each) for each in ({"recogniser": variant["recogniser"]}, variant)]
    scores = [
        recognise([synthetic("rms")], each, every_claim=True)[0].recognition().scores for each in scorers
    ]
    assert scores[0] != scores[1]
    assert max(scores[1], key=scores[1].get) == "rms"
    assert scorers[1].model.calibration.margin - scorers[0].model.calibration.margin == 1
