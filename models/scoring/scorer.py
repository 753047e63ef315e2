"""A model with the gallery preloaded. It answers many streams' queries in one batch."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np

from ...config.settings import FeedRules, Settings
from ...dsp.types import Floats
from ..recognisers.interface import Probe, subset
from ..recognisers.place import places_for
from ..recognisers.quality import QUALITY
from .calibration import speaker_terms
from .gallery import ALL_FEEDS, Candidates, Gallery
from .model import Model
from .queries import Answer, Query, ScoredSpeech, Segment, stacked

# With more speakers than this, a rough search picks the few who are scored exactly. Both were set by timing.
_SCORED_IN_FULL = 300
_SHORTLIST = 6

type _Located = tuple[Query, dict[Segment, int]]  # with the row of the batch that holds each segment


class Scorer:
    def __init__(self, model: Model, gallery: Gallery, settings: Settings) -> None:
        self.model, self.gallery, self.settings = model, gallery, settings
        self.recogniser = copy.copy(model.recogniser)
        self.recogniser.load(gallery.voiceprints)
        self._terms = speaker_terms(gallery.voiceprints["quality"])
        self._places = gallery.voiceprints["place"].copy()
        self._candidates: dict[tuple[FeedRules, str], Candidates] = {}

    def candidates(self, feed: str) -> Candidates:
        """Feeds with the same rules get the same object, and so are scored together."""
        key = (self.settings.rules(feed), feed if feed in self.gallery.sites else ALL_FEEDS)
        if key not in self._candidates:
            self._candidates[key] = self.gallery.candidates(*key)
        return self._candidates[key]

    def score(self, queries: Sequence[Query]) -> list[ScoredSpeech]:
        """For queries that each score one segment."""
        return [scored for answer in self.answer(queries) for scored in answer.values()]

    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        if not (rows := [parts for query in queries for parts in query.statistics.values()]):
            return [{} for _ in queries]
        statistics, numbers = stacked(rows), count()
        located = [(query, {segment: next(numbers) for segment in query.statistics}) for query in queries]
        probe, quality = self.recogniser.probe(statistics), statistics[:, :QUALITY].copy()

        scored: dict[int, ScoredSpeech] = {}
        for candidates, asked in self._rows_by_candidates(probe, located).items():
            scored |= self._score_rows(probe, quality, sorted(asked), candidates)
        pairs = [[row[segment] for segment in query.compared] for query, row in located if query.compared]
        llrs = self.model.same_voice(probe, quality, np.array(pairs, np.intp)).tolist()
        for (_, second), llr in zip(pairs, llrs, strict=True):
            scored[second].same_voice_llr = llr
        return [{segment: scored[row[segment]] for segment in query.scored} for query, row in located]

    def _rows_by_candidates(self, probe: Probe, located: Sequence[_Located]) -> dict[Candidates, set[int]]:
        """Which rows are scored against whom: everyone in a small bank, and a shortlist in a large one."""
        rows, large = defaultdict[Candidates, set[int]](set), defaultdict[Candidates, list[_Located]](list)
        for query, row in located:
            if not query.scored:
                continue
            if query.wants_everyone or len(query.candidates.speakers) <= _SCORED_IN_FULL:
                rows[query.candidates].update([row[segment] for segment in query.scored])
            else:
                large[query.candidates].append((query, row))
        for everyone, alike in large.items():
            found = self._search(
                probe, everyone, [row[each.scored[0]] for each, row in alike if each.searches]
            )
            for query, row in alike:
                wanted = [everyone.index[name] for name in query.wanted if name in everyone.index]
                shortlist = everyone.subset({*found.get(row[query.scored[0]], ()), *wanted})
                rows[shortlist] = {row[segment] for segment in query.scored}
        return rows

    @staticmethod
    def _search(probe: Probe, everyone: Candidates, rows: Sequence[int]) -> dict[int, list[int]]:
        """For each row, the indices in `everyone` of the speakers who are likely to score highest."""
        if not rows:
            return {}
        columns = probe.shortlist(np.array(rows), everyone.columns, _SHORTLIST)
        return dict(zip(rows, everyone.columns.searchsorted(columns).tolist(), strict=True))

    def _score_rows(
        self, probe: Probe, quality: Floats, asked: Sequence[int], candidates: Candidates
    ) -> dict[int, ScoredSpeech]:
        rows, quality = np.array(asked, np.intp), quality[asked]
        columns = np.concatenate([candidates.columns, np.array(candidates.cohort, np.intp)])
        raw = probe.scores(rows, columns)
        is_scored = np.asarray(np.isfinite(raw).all(1))
        raw[~is_scored] = 0
        shared = probe.in_common(rows, columns, places_for(quality, subset(self._places, columns)))
        scores = self.model.calibration.scores(raw, quality, subset(self._terms, columns), shared)
        if candidates.site:
            scores = candidates.site.adjust(scores, len(candidates.columns))
        return {
            row: ScoredSpeech(sums, candidates, scores[at], scored)
            for at, (row, sums, scored) in enumerate(
                zip(asked, quality.tolist(), is_scored.tolist(), strict=True)
            )
        }
