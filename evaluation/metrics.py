"""Error rates of scored trials. Weights, where given, say how often each trial counts."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import betaincinv

from ..dsp.types import Ints, Mask

TARGET_PRIOR = 0.01  # of minDCF, with equal costs

_RESAMPLES = 200


class Curve:
    """Trials sorted once, so that many weightings of them are cheap."""

    def __init__(self, scores: np.ndarray, is_target: Mask) -> None:
        self._order = np.argsort(scores)
        self._is_target, ranked = is_target[self._order], scores[self._order]
        self._ends = np.append(ranked[1:] > ranked[:-1], True)  # no threshold falls inside a tie

    def errors(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Misses and false accepts, from accepting everything to accepting nothing."""
        counts = 1 if weights is None else weights[self._order]
        targets, others = (
            np.append(0, np.cumsum(counts * side)[self._ends]) for side in (self._is_target, ~self._is_target)
        )
        return targets / targets[-1], 1 - others / others[-1]

    def equal_error_rate(self, weights: np.ndarray | None = None) -> float:
        misses, false_accepts = self.errors(weights)
        return float(np.interp(0, misses - false_accepts, misses))

    def min_dcf(self, weights: np.ndarray | None = None) -> float:
        misses, false_accepts = self.errors(weights)
        return float((misses + false_accepts * (1 - TARGET_PRIOR) / TARGET_PRIOR).min())


def cllr(llrs: np.ndarray, is_target: Mask, weights: np.ndarray) -> float:
    """The cost of natural-log likelihood ratios in bits: 0 is perfect, and 1 is no better than abstaining."""
    losses = np.logaddexp(0, np.where(is_target, -llrs, llrs)) / np.log(2)
    return (share(losses, weights * is_target) + share(losses, weights * ~is_target)) / 2


def share(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.sum(values * weights) / np.sum(weights))


def with_intervals(
    figures: Callable[[Ints], Mapping[str, float]], people: int
) -> dict[str, dict[str, float] | None]:
    """Each figure with its 95% interval. `figures` takes how often each person was drawn.

    People are resampled, not trials, because one person's trials succeed or fail together.
    """
    draws = np.random.default_rng(0).multinomial(people, np.full(people, 1 / people), _RESAMPLES)
    with np.errstate(invalid="ignore", divide="ignore"):
        found, resampled = figures(np.ones(people, np.intp)), [figures(counts) for counts in draws]
    intervals: dict[str, dict[str, float] | None] = dict.fromkeys(found)
    for name, value in found.items():
        if np.isfinite(value):
            low, high = np.nanpercentile([value, *(each[name] for each in resampled)], [2.5, 97.5])
            intervals[name] = {
                "value": round(value, 5),
                "low": round(float(low), 5),
                "high": round(float(high), 5),
            }
    return intervals


def most_errors(rate: float, trials: int, sources: int) -> float:
    """The upper end of a 95% interval that resampling cannot give, as it never draws what was not seen.

    It is Clopper and Pearson's, for the errors among the `trials`; and no less than for none among the
    `sources`, the people or pairs of people whose trials succeed or fail together.
    """
    errors = min(rate * trials, trials - 1e-9)
    return float(max(betaincinv(errors + 1, trials - errors, 0.975), 1 - 0.025 ** (1 / sources)))


def most_permissive_equal_error(targets: np.ndarray, impostors: np.ndarray) -> float:
    """The covariance paper's threshold: the lowest at which false accepts no longer exceed false rejects."""
    candidates = np.nextafter(np.sort(np.concatenate([targets, impostors])), np.inf)
    false_accepts, false_rejects = errors_at(candidates, targets, impostors)
    return float(candidates[np.argmax(false_accepts <= false_rejects)])


def errors_at(thresholds: np.ndarray | float, targets: np.ndarray, impostors: np.ndarray) -> np.ndarray:
    """False accepts, then false rejects."""
    accepted = len(impostors) - np.sort(impostors).searchsorted(thresholds)
    return np.array([accepted / len(impostors), np.sort(targets).searchsorted(thresholds) / len(targets)])
