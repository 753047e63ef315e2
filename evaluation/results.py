"""Scored trials, and the figures that sum them up."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..config.errors import SpeakerdError
from ..config.settings import Settings
from ..dsp.types import FRAMES_PER_SECOND, Ints
from .datasets import Dataset
from .metrics import TARGET_PRIOR, Curve, cllr, most_errors, share, with_intervals
from .trials import SECONDS, Test

FIGURES = {  # name: heading, and whether it is a share
    "eer": ("Equal error rate", True),
    "min_dcf": ("minDCF (target prior 1%)", False),
    "cllr": ("Cllr, bits", False),
    "top1": ("Top-1", True),
    "false_accept": ("Impostors accepted at any moment", True),
    "false_reject": ("True claims not accepted at the end", True),
    "right_name": ("Speakers named rightly", True),
    "wrong_name": ("Speakers given another's name", True),
    "stranger_named": ("Strangers given a name", True),
}
LIMITS = {
    "false_accept": "false_accept_rate",
    "stranger_named": "false_name_rate",
    "wrong_name": "false_name_rate",
}

_TRIAL = np.dtype(
    [
        ("tested", "i4"),
        ("claimed", "i4"),
        ("is_target", "?"),
        ("score", "f4"),
        ("accepted", "?"),
        ("verified", "?"),
        ("accepted_s", "f4"),  # the speech before the first accept, or infinity
        ("speech_s", "f4"),
        ("early", "f4", len(SECONDS)),
    ]
)
_TEST = np.dtype(
    [
        ("person", "i4"),
        *((name, "?") for name in ("is_known", "is_ranked", "is_first", "is_right", "is_misnamed")),
    ]
)


def format_figure(name: str, value: float) -> str:
    return f"{value:.2%}" if FIGURES[name][1] else f"{value:.3f}"


class Results:
    """A test that has no speech scores 0, which is no evidence either way."""

    def __init__(self, dataset: Dataset, tests: Iterable[Test]) -> None:
        self._dataset, self._numbers = dataset, dict[str, int]()
        rows = [row for test in tests if (row := self._read(test))]
        self.trials = np.concatenate([np.empty(0, _TRIAL), *(trials for trials, _ in rows)])
        self.tests = np.array([test for _, test in rows], _TEST)
        if self.trials["is_target"].all() or not self.trials["is_target"].any():
            raise SpeakerdError("there must be both true and false claims: two speakers, two recordings each")
        self.curve = Curve(self.trials["score"], self.trials["is_target"])

    def _number(self, key: Any) -> int:
        return self._numbers.setdefault(self._dataset.people[key], len(self._numbers))

    def _read(self, test: Test) -> tuple[np.ndarray, tuple[Any, ...]] | None:
        candidates, people = test.decider.candidates, self._dataset.people
        if not (
            claims := {
                name: truth
                for name, truth in self._dataset.trials[test.file].items()
                if name in candidates.index
            }
        ):
            return None
        columns, trials = [candidates.index[name] for name in claims], np.zeros(len(claims), _TRIAL)
        trials["tested"], trials["claimed"] = self._number(test.file), [self._number(name) for name in claims]
        trials["is_target"], trials["early"] = list(claims.values()), np.nan
        trials["accepted"], trials["verified"] = test.claims.accepted[columns], test.claims.verified[columns]
        trials["accepted_s"] = test.claims.accepted_after[columns] / FRAMES_PER_SECOND
        trials["speech_s"] = test.speech_frames / FRAMES_PER_SECOND
        if test.whole and test.whole.is_scored:
            trials["score"] = test.whole.scores.llr[columns]
        for at, heard in enumerate(test.early):
            trials["early"][:, at] = heard.scores.llr[columns] * heard.is_scored
        person, is_target, speaker = people[test.file], trials["is_target"], test.naming.speaker
        is_ranked = is_target.any() and not is_target.all()
        return trials, (
            self._number(test.file),
            any(people[name] == person for name in candidates.speakers),
            is_ranked,
            is_ranked and trials["score"][is_target].max() > trials["score"][~is_target].max(),
            speaker is not None and people[speaker] == person,
            any(people[name] != person for name in test.named | {speaker} if name),
        )

    def figures(self, drawn: Ints) -> dict[str, float]:
        trials, tests, is_target = self.trials, self.tests, self.trials["is_target"]
        weights = drawn[trials["tested"]] * np.where(is_target, 1, drawn[trials["claimed"]])
        each = drawn[tests["person"]]
        return {
            "eer": self.curve.equal_error_rate(weights),
            "min_dcf": self.curve.min_dcf(weights),
            "cllr": cllr(trials["score"], is_target, weights),
            "top1": share(tests["is_first"], each * tests["is_ranked"]),
            "false_accept": share(trials["accepted"], weights * ~is_target),
            "false_reject": share(~trials["verified"], weights * is_target),
            "right_name": share(tests["is_right"], each * tests["is_known"]),
            "wrong_name": share(tests["is_misnamed"], each * tests["is_known"]),
            "stranger_named": share(tests["is_misnamed"], each * ~tests["is_known"]),
        }

    def _sources(self) -> dict[str, Ints]:
        """For each share: the person, or the pair of people, behind each trial that it counts."""
        trials, tests = self.trials, self.tests
        pairs = trials["tested"].astype(np.intp) * len(self._numbers) + trials["claimed"]
        known = tests["person"][tests["is_known"]]
        return {
            "top1": tests["person"][tests["is_ranked"]],
            "false_accept": pairs[~trials["is_target"]],
            "false_reject": pairs[trials["is_target"]],
            "right_name": known,
            "wrong_name": known,
            "stranger_named": tests["person"][~tests["is_known"]],
        }

    def intervals(self) -> dict[str, dict[str, Any] | None]:
        """By resampling people, and wider where the errors are too few for that."""
        figures: dict[str, Any] = with_intervals(self.figures, len(self._numbers))
        sizes = {name: (len(each), len(np.unique(each))) for name, each in self._sources().items()}

        def widen(name: str, low: float, high: float) -> None:
            figure = figures[name]
            figure.update(low=round(min(figure["low"], low), 5), high=round(max(figure["high"], high), 5))

        for name, size in sizes.items():
            if figures[name]:
                rate = figures[name]["value"]
                widen(name, max(1 - most_errors(1 - rate, *size), 0), most_errors(rate, *size))
        sides = sizes["false_reject"], sizes["false_accept"]
        widen("eer", 1, max(most_errors(figures["eer"]["value"], *each) for each in sides))
        misses, false_accepts = (most_errors(0, *each) for each in sides)
        widen("min_dcf", 1, min(misses + false_accepts * (1 - TARGET_PRIOR) / TARGET_PRIOR, 1))
        return figures

    def by_seconds(self) -> list[dict[str, float]]:
        """As far as a fifth of the true claims have that much speech."""
        rows = []
        for at, seconds in enumerate(SECONDS):
            trials = self.trials[np.isfinite(self.trials["early"][:, at])]
            targets = int(trials["is_target"].sum())
            if self.trials["is_target"].sum() / 5 <= targets < len(trials):
                eer = Curve(trials["early"][:, at], trials["is_target"]).equal_error_rate()
                rows.append({"seconds": seconds, "eer": round(eer, 5), "target_trials": targets})
        return rows

    def accepted_by_seconds(self) -> list[dict[str, float]]:
        """The share of all true claims that have been accepted within so much speech, up to the longest."""
        targets = self.trials[self.trials["is_target"]]
        steps = SECONDS[: np.searchsorted(SECONDS, targets["speech_s"].max()) + 1]
        return [
            {"seconds": each, "accepted": round(float(np.mean(targets["accepted_s"] <= each)), 5)}
            for each in steps
        ]

    def never_accepted(self) -> list[dict[str, Any]]:
        """The speakers none of whose true claims was accepted at any moment, those with the most first."""
        targets, names = self.trials[self.trials["is_target"]], list(self._numbers)
        claims, accepts = (
            np.bincount(targets["claimed"]),
            np.bincount(targets["claimed"], targets["accepted"]),
        )
        return [
            {"speaker": names[at], "trials": int(claims[at])}
            for at in np.argsort(-claims, stable=True)
            if claims[at] and not accepts[at]
        ]

    def most_confused(self, count: int = 10) -> list[dict[str, Any]]:
        impostors, names = self.trials[~self.trials["is_target"]], list(self._numbers)
        pairs, inverse, sizes = np.unique(
            impostors["tested"].astype(int) * len(names) + impostors["claimed"],
            return_inverse=True,
            return_counts=True,
        )
        means = np.bincount(inverse, impostors["score"]) / sizes
        accepted = np.bincount(inverse, impostors["accepted"])
        return [
            {
                "speaker": names[pairs[at] // len(names)],
                "taken_for": names[pairs[at] % len(names)],
                "mean_score": round(float(means[at]), 2),
                "accepted": int(accepted[at]),
                "trials": int(sizes[at]),
            }
            for at in np.argsort(-means)[:count]
        ]

    def summary(self, settings: Settings) -> dict[str, Any]:
        figures = self.intervals()
        for name, setting in LIMITS.items():
            if figure := figures[name]:
                limit = getattr(settings, setting)
                figure.update(limit=limit, is_over_limit=figure["value"] > limit)
        kinds = Counter(self.trials["is_target"].tolist())
        return {
            "people": len(self._numbers),
            "tests": len(self.tests),
            "target_trials": kinds[True],
            "impostor_trials": kinds[False],
            "figures": figures,
            "by_seconds": self.by_seconds(),
            "accepted_by_seconds": self.accepted_by_seconds(),
            "never_accepted": self.never_accepted(),
            "most_confused": self.most_confused(),
        }
