import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from speakerd.config.settings import Settings
from speakerd.library.bank import Bank
from speakerd.models.recognisers.gaussians import density_matrix, expand
from speakerd.models.recognisers.multicondition import CEPSTRA, GAUSSIANS, Mixtures
from speakerd.models.scoring.model import RECOGNISERS
from support.speech import by_phone


def test_the_bank_product_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    speakers = [
        [
            GaussianMixture(GAUSSIANS, covariance_type="diag", random_state=0).fit(
                random.normal(random.normal(), random.uniform(0.7, 1.5), (400, CEPSTRA))
            )
            for _ in range(4)
        ]
        for _ in range(3)
    ]
    frames = random.standard_normal((200, CEPSTRA), np.float32)
    expected = np.log(
        [np.mean([np.exp(gmm.score_samples(frames)) for gmm in each], 0) for each in speakers]
    ).T

    bank = Mixtures(
        np.array(
            [
                np.hstack([density_matrix(m.weights_ / 4, m.means_, m.covariances_) for m in each])
                for each in speakers
            ]
        )
    )
    background = np.full(len(frames), -20, np.float32)
    assert np.allclose(np.log(bank.likelihoods(expand(frames), background)) - 20, expected, atol=1e-3)


@pytest.mark.parametrize("recogniser", RECOGNISERS)
@pytest.mark.parametrize("enrolled_by_phone", [False, True])
def test_enrolment_at_one_rate_serves_the_other(people, tmp_path, recogniser, enrolled_by_phone):
    settings, names = Settings(bank=tmp_path / "bank", recogniser=recogniser), ["ann", "bob", "cat"]
    with Bank(settings) as bank:
        for name in names:
            voice = by_phone(people.enrols(name)) if enrolled_by_phone else people.enrols(name)
            bank.enroll(name, voice.samples, rate=voice.rate)
        for name in names:
            voice = people.reads_on(name) if enrolled_by_phone else by_phone(people.reads_on(name))
            scores = bank.identify(voice.samples, rate=voice.rate, all_scores=True).scores
            assert max(scores, key=scores.get) == name
