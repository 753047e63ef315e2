"""`speakerd calibrate`: fits a site's correction, and tries it on people that it was not fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from ..config.errors import SpeakerdError
from ..dsp.types import Ints
from ..models.bank.cache import StoredSite
from ..models.decisions.thresholds import is_enough
from ..models.recognisers.interface import Voiceprints
from ..models.scoring.calibration import ANCHOR_RATES, Scores
from ..models.scoring.gallery import ALL_FEEDS
from ..models.scoring.site import Site
from .datasets import Dataset
from .results import Results
from .trials import Bench, Test, gallery_of

LEAST_SPEAKERS = 16
LEAST_TESTS = 48

_MOST_COHORT = 100
# In decades. A test's own speaker is among the others here, and hides how high a stranger would score.
_MOST_LOOSENING = 0.2
_HALF_TRUSTED = 30  # speakers. With few, the fit stays near the model's own, unless it asks for more caution


@dataclass(frozen=True)
class Fitted:
    site: StoredSite
    before: Results
    after: Results


def _fit(scores: Scores, owners: Ints) -> Site:
    """`scores` is [trials, speakers], and `owners` has each trial's true column."""
    is_target = owners[:, None] == np.arange(scores.llr.shape[1])
    trust = is_target.shape[1] / (is_target.shape[1] + _HALF_TRUSTED)

    # A few people say little about the tail, so take a cautious draw of them.
    random, trials = np.random.default_rng(0), [owners == owner for owner in np.unique(owners)]
    impostors = [scores.far_decades[rows][~is_target[rows]] for rows in trials]
    draws = random.integers(len(impostors), size=(50, len(impostors)))
    tails = [
        np.quantile(np.concatenate([impostors[at] for at in draw]), 1 - ANCHOR_RATES[0]) for draw in draws
    ]
    shift = min(-np.log10(ANCHOR_RATES[0]) - np.quantile(tails, 0.75), _MOST_LOOSENING * trust)

    # The penalty keeps the slope finite when the site's voices are all told apart.
    regression = LogisticRegression(alpha=is_target.size / 100, class_weight="balanced")
    regression.fit(scores.llr.reshape(-1, 1), is_target.ravel())
    slope = 1 + trust * (float(np.clip(regression.coef_[0, 0], 0.05, 1.5)) - 1)
    # The score at which the site's evidence is even.
    offset = slope * float(regression.intercept_[0] / max(regression.coef_[0, 0], 0.05))
    offset *= trust if offset > 0 else 1
    return Site(float(shift), slope, offset)


def _fit_on(people: Sequence[str], tests: Sequence[Test], dataset: Dataset) -> tuple[Site, list[str]]:
    """Gives the cohort too."""
    index = {name: at for at, name in enumerate(people)}
    columns = [tests[0].decider.candidates.index[name] for name in people]
    trials = [
        (speech.scores[columns], index[dataset.people[test.file]])
        for test in tests
        if dataset.people[test.file] in index
        for speech in (*test.early, test.whole)
        if speech and is_enough(speech)
    ]
    if len({owner for _, owner in trials}) < 4:
        raise SpeakerdError("too few of the test recordings hold speech")
    scores = Scores(*(np.array([getattr(each, name) for each, _ in trials]) for name in Scores.__slots__))
    cohort = np.unique(np.linspace(0, len(people) - 1, _MOST_COHORT).astype(np.intp))
    return _fit(scores, np.array([owner for _, owner in trials])), [people[at] for at in cohort.tolist()]


def _check_size(people: Sequence[str], dataset: Dataset) -> None:
    tested = [dataset.people[file] for file in dataset.trials if dataset.people[file] in people]
    if len(set(tested)) < LEAST_SPEAKERS or len(tested) < LEAST_TESTS:
        raise SpeakerdError(
            f"too little to calibrate on: {len(set(tested))} speakers with {len(tested)} test recordings; "
            f"{LEAST_SPEAKERS} with {LEAST_TESTS} is the least"
        )


def fit_site(dataset: Dataset, bench: Bench) -> Fitted:
    _check_size(list(dataset.enrolments), dataset)
    voiceprints: dict[str, Voiceprints] = bench.enrol(dataset)
    people = list(voiceprints)
    _check_size(people, dataset)
    tests = list(bench.test(list(dataset.trials), gallery_of(voiceprints)))

    before, after = list[Test](), list[Test]()
    for fitted_on, held_out in ((people[::2], people[1::2]), (people[1::2], people[::2])):
        site, cohort = _fit_on(fitted_on, tests, dataset)
        files = [test.file for test in tests if dataset.people[test.file] not in fitted_on]
        before += bench.test(files, gallery_of({name: voiceprints[name] for name in held_out}))
        both = gallery_of({name: voiceprints[name] for name in (*held_out, *cohort)})
        sites = {ALL_FEEDS: (site, {name: row for row, name in enumerate(cohort, len(held_out))})}
        after += bench.test(files, replace(both, speakers=held_out, sites=sites))

    site, cohort = _fit_on(people, tests, dataset)
    stored = StoredSite(site.to_json(), {name: voiceprints[name].tobytes() for name in cohort})
    return Fitted(stored, Results(dataset, before), Results(dataset, after))
