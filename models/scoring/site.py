"""A correction for one site's lines, rooms and people, as `speakerd calibrate` fits it."""

import json
from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np

from ...dsp.types import Floats
from .calibration import Scores

_STORED_KEYS = ("cohort_weight", "usual_level", "rarity_shift", "slope", "offset")  # in bank format 1


def cohort_level(cohort: Scores) -> Floats:
    """[rows]: how high the speech scores against a cohort. The median, as the caller may be in it."""
    return np.asarray(np.median(cohort.far_decades, 1))


@dataclass(frozen=True)
class Site:
    """Speech that scores high against the site's whole cohort shares their channel, and not a voice."""

    cohort_weight: float = 0  # how much of such an excess is taken off
    mean_level: float = 0  # the `cohort_level` of the site's own recordings
    far_shift: float = 0  # in decades
    slope: float = 1
    offset: float = 0

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored = json.loads(text)
        return cls(*(float(stored[key]) for key in _STORED_KEYS))

    def to_json(self) -> str:
        return json.dumps(dict(zip(_STORED_KEYS, astuple(self), strict=True)))

    def adjust(self, scores: Scores, speakers: int) -> Scores:
        """The columns past `speakers` are the cohort's, and are dropped."""
        cohort, own = scores[:, speakers:], scores[:, :speakers]
        level = cohort_level(cohort)[:, None] if cohort.far_decades.size else self.mean_level
        excess: Any = self.cohort_weight * (level - self.mean_level)
        return Scores(
            self.slope * (own.llr - excess * own.llr_per_decade) + self.offset,
            own.far_decades - excess + self.far_shift,
            self.slope * own.llr_per_decade,
        )
