"""What a stream asks the scorer, and what it gets back."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...dsp.types import Floats
from ..recognisers.quality import FRAMES
from .calibration import Scores
from .gallery import Candidates

type Parts = Sequence[Floats]  # rows of statistics that add up to one; each may leave out its last zeros


class Segment(NamedTuple):
    """A stretch of one stream's speech, counted in frames with the silences taken out."""

    start: int
    stop: int

    @property
    def frames(self) -> int:
        return self.stop - self.start


class Embedding(NamedTuple):
    vector: Floats
    frames: float  # of the segment that the network heard


class Reference(NamedTuple):
    """Some speech as it was once scored, to compare later speech with at little cost."""

    quality: Floats
    embedded: Any  # from `Probe.reference`


@dataclass(slots=True)
class Query:
    candidates: Candidates
    statistics: Mapping[Segment, Parts]
    scored: Sequence[Segment]  # against the candidates
    compared: tuple[Segment | Reference, Segment] | None = None  # with each other; the second is also scored
    referenced: Segment | None = None  # a scored one, whose answer is to carry its reference
    # A large bank is scored only for the `wanted` and, if it is searched, the best for the first segment.
    wanted: Collection[str | None] = ()
    searches: bool = True
    wants_everyone: bool = False  # score even a large bank in full
    watched: Candidates | None = None  # a watchlist, which the same segments are scored against, apart
    is_opening: bool = False  # the statistics were made before the running mean had formed
    embeddings: Mapping[Segment, Embedding] = field(default_factory=dict)  # of those that the network heard


def whole_query(
    statistics: Floats,
    candidates: Candidates,
    embedding: Embedding | None = None,
    *,
    wants_everyone: bool = False,
) -> Query:
    """For one row of statistics by itself."""
    whole = Segment(0, int(statistics[FRAMES]))
    return Query(
        candidates,
        {whole: [statistics]},
        [whole],
        wants_everyone=wants_everyone,
        embeddings={whole: embedding} if embedding else {},
    )


@dataclass(slots=True)
class ScoredSpeech:
    quality: list[float]
    candidates: Candidates
    scores: Scores  # [candidates]
    is_scored: bool = True  # if not, the recogniser could make nothing of the speech
    is_provisional: bool = False  # scored by the GMM alone, although there is a neural model
    same_voice_llr: float = 0  # for its being the voice that it was compared with, if any
    reference: Reference | None = None
    watched: ScoredSpeech | None = None  # the same speech against the watchlist

    @property
    def frames(self) -> float:
        return self.quality[FRAMES]


type Answer = Mapping[Segment, ScoredSpeech]


def heard_part(quality: Floats, embeddings: Sequence[Embedding]) -> Floats:
    """The quality [rows, QUALITY] of as much of each row as the network heard."""
    shares = np.minimum([each.frames for each in embeddings] / quality[:, FRAMES], 1)
    return np.asarray(quality * shares[:, None], np.float32)


def stacked(rows: Sequence[Parts]) -> Floats:
    """[rows, width]: the sum of each row's parts, as wide as the widest."""
    sums = np.empty((len(rows), max(len(part) for parts in rows for part in parts)), np.float32)
    for row, (first, *others) in zip(sums, rows, strict=True):
        row[: len(first)], row[len(first) :] = first, 0
        for part in others:
            row[: len(part)] += part
    return sums
