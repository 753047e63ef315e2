"""What `speakerd calibrate` adds from labelled recordings, on top of what the bank shows by itself."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from .calibration import Scores


@dataclass(frozen=True)
class Site:
    far_shift: float = 0  # in decades
    slope: float = 1  # of the LLR
    offset: float = 0

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def adjust(self, scores: Scores) -> Scores:
        return Scores(
            self.slope * scores.llr + self.offset,
            scores.far_decades + self.far_shift,
            self.slope * scores.llr_per_decade,
        )
