"""The impostor shift, on made-up scores."""

import numpy as np
import pytest

from speakerd.models.scoring.calibration import Calibration
from speakerd.models.scoring.model import SHIPPED

USUAL = -4.0  # an impostor's score, in decades under the calibration's threshold


@pytest.fixture(params=["adapted", "fused", "neural", "multicondition", "sphericity"])
def shift(request):
    normalisation = Calibration.from_json((SHIPPED / f"{request.param}.json").read_text()).normalisation

    def of_first(others, prior=0.0, others_prior=0.0, own=3.0):
        excess, priors = np.float32([[own, *others]]), np.float32([[prior, *[others_prior] * len(others)]])
        return float(normalisation.shift(excess, priors, priors / 4, np.ones(excess.shape[1], bool))[0, 0])

    return of_first


def test_a_site_where_the_others_score_high_raises_the_threshold_the_more_the_more_they_are(shift):
    rises = [shift([USUAL + 8] * others) - shift([USUAL] * others) for others in (0, 1, 3, 30)]
    assert rises == sorted(rises)
    assert (rises[0], rises[-1] > 3) == (0, True)


@pytest.mark.parametrize("own", [-50, 3, 500])
def test_a_speakers_own_score_does_not_move_their_threshold(shift, own):
    assert shift([USUAL, -1], own=own) == pytest.approx(shift([USUAL, -1]), abs=0.01)


def test_a_very_unlike_housemate_leaves_most_of_the_prior(shift):
    assert shift([-30], prior=5, others_prior=5) > 0.5 * shift([], prior=5)


def test_clean_enrolments_do_not_lower_the_threshold_of_one_made_in_a_room(shift):
    assert shift([USUAL] * 200, prior=5) == pytest.approx(shift([], prior=5), abs=0.01)


def test_many_others_who_score_as_usual_lift_a_prior_that_they_share(shift):
    assert shift([USUAL] * 30, prior=4, others_prior=4) < 0.5 * shift([], prior=4)


def test_no_scores_take_the_shift_far_under_the_calibration(shift):
    assert shift([-1000] * 200) > -0.25
