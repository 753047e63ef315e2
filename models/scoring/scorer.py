"""A model with the gallery preloaded. It answers many streams' queries in one batch."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched, count

import numpy as np

from ...config.settings import FeedRules, Settings
from ...dsp.types import Floats
from ..recognisers import neural
from ..recognisers.exposure import trial_cues
from ..recognisers.interface import Probe, subset
from ..recognisers.quality import QUALITY, is_wide
from .calibration import Scores, speaker_terms
from .gallery import ALL_FEEDS, SCORED_IN_FULL, Candidates, Gallery
from .model import Model
from .queries import Answer, Embedding, Query, Reference, ScoredSpeech, Segment, heard_part, stacked

# In decades. Until the running mean has formed, more of the channel stays in the GMM's statistics, and
# impostors on that channel score higher. Chosen on the dev speakers, at one spot of an echoing room.
_OPENING_MARGIN = 1.0
_SHORTLIST = 12  # how many a search of a large bank picks; set by timing
_SHORTLISTS_AT_ONCE = 16  # likewise


type _Located = tuple[Query, dict[Segment, int]]  # with the row of the batch that holds each segment


class Scorer:
    def __init__(self, model: Model, gallery: Gallery, settings: Settings) -> None:
        self.model, self.gallery, self.settings = model, gallery, settings
        self.recogniser = copy.copy(model.recogniser)
        self.recogniser.load(gallery.voiceprints)
        self._terms = speaker_terms(gallery.voiceprints["quality"])
        self._exposure = gallery.voiceprints["exposure"].copy()
        self._embeddings = gallery.voiceprints["embeddings"].copy()
        self._candidates: dict[tuple[FeedRules, str], Candidates] = {}

    def within(self, group: str | None) -> Scorer:
        """As if every feed had this group. Another feed's watchlist is not this group's to query."""
        if group is None:
            return self
        rules = {"+": FeedRules(), **self.settings.feed}
        own: dict[str, str | None] = {"group": group}
        feeds = {
            feed: each.model_copy(update=own if each.group == group else own | {"watchlist": None})
            for feed, each in rules.items()
        }
        view = copy.copy(self)
        view.settings = self.settings.model_copy(update={"feed": feeds})
        return view

    def candidates(self, feed: str) -> Candidates:
        """Feeds with the same rules get the same object, and so are scored together."""
        return self._members(self.settings.rules(feed), feed)

    def listed(self, feed: str) -> Candidates:
        """Those on the watchlist of a feed that has one."""
        return self._members(FeedRules(group=self.settings.rules(feed).watchlist), feed)

    def _members(self, rules: FeedRules, feed: str) -> Candidates:
        key = (rules, feed if feed in self.gallery.sites else ALL_FEEDS)
        if key not in self._candidates:
            # Whoever is listed is no customer, even if they are still in the feed's group.
            barred = self.settings.watchlists if rules.group is None else {rules.watchlist} - {None}
            self._candidates[key] = self.gallery.candidates(*key, barred)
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

        embedded = {
            row[segment]: each for query, row in located for segment, each in query.embeddings.items()
        }

        scored = self._score_all(probe, quality, embedded, located)
        watching = [
            (replace(query, candidates=query.watched, wanted=(), searches=True, wants_everyone=False), row)
            for query, row in located
            if query.watched and query.watched.speakers
        ]
        for at, watched in self._score_all(probe, quality, embedded, watching).items():
            scored[at].watched = watched
        for query, row in located:
            if query.referenced and (kept := probe.reference(at := row[query.referenced])):
                scored[at].reference = Reference(quality[at].copy(), kept)
        for at, llr in self._compare(probe, quality, embedded, located):
            scored[at].same_voice_llr = llr
        return [{segment: scored[row[segment]] for segment in query.scored} for query, row in located]

    def _score_all(
        self, probe: Probe, quality: Floats, embedded: Mapping[int, Embedding], located: Sequence[_Located]
    ) -> dict[int, ScoredSpeech]:
        """By row."""
        scored: dict[int, ScoredSpeech] = {}
        for candidates, asked in self._rows_by_candidates(probe, located):
            for alike in filter(None, (asked.keys() - embedded.keys(), asked.keys() & embedded.keys())):
                scored |= self._score_rows(
                    probe, quality, embedded, {at: asked[at] for at in sorted(alike)}, candidates
                )
        for query, row in located:
            for at in {row[each] for each in query.scored} - embedded.keys() if query.is_opening else ():
                scored[at].scores.far_decades -= _OPENING_MARGIN
        return scored

    def _compare(
        self, probe: Probe, quality: Floats, embedded: Mapping[int, Embedding], located: Sequence[_Located]
    ) -> Iterator[tuple[int, float]]:
        """Each row that is compared with earlier speech, and the LLR that both are one voice."""
        pairs, references = [], {}
        for query, row in located:
            match query.compared:
                case (Reference() as reference, segment):
                    references[row[segment]] = reference
                case (Segment() as first, segment):
                    pairs.append([row[first], row[segment]])
        llrs = self.model.same_voice(probe, quality, np.array(pairs, np.intp), embedded)
        yield from zip([second for _, second in pairs], llrs.tolist(), strict=True)
        if references:
            rows, earlier = (
                np.array(list(references)),
                np.array([each.quality for each in references.values()]),
            )
            similarity = probe.similarity_to(rows, [each.embedded for each in references.values()])
            llrs = self.model.calibration.same_voice(similarity, earlier, quality[rows])
            yield from zip(references, llrs.tolist(), strict=True)

    def _rows_by_candidates(
        self, probe: Probe, located: Sequence[_Located]
    ) -> Iterator[tuple[Candidates, dict[int, Candidates]]]:
        """Batches of rows, each row with its own candidates, and all of those together.

        That is everyone in a small bank, and a shortlist in a large one.
        """
        small = defaultdict[Candidates, dict[int, Candidates]](dict)
        large = defaultdict[Candidates, list[_Located]](list)
        for query, row in located:
            if query.wants_everyone or len(query.candidates.speakers) <= SCORED_IN_FULL:
                for segment in query.scored:
                    small[query.candidates][row[segment]] = query.candidates
            elif query.scored:
                large[query.candidates].append((query, row))
        yield from small.items()
        for everyone, alike in large.items():
            found = self._search(
                probe, everyone, [row[each.scored[0]] for each, row in alike if each.searches]
            )
            for together in batched(alike, _SHORTLISTS_AT_ONCE, strict=False):
                rows, union = dict[int, Candidates](), set[int]()
                for query, row in together:
                    wanted = {everyone.index[name] for name in query.wanted if name in everyone.index}
                    wanted.update(found.get(row[query.scored[0]], ()))
                    rows |= dict.fromkeys([row[each] for each in query.scored], everyone.subset(wanted))
                    union |= wanted
                yield everyone.subset(union), rows

    @staticmethod
    def _search(probe: Probe, everyone: Candidates, rows: Sequence[int]) -> dict[int, list[int]]:
        """For each row, the indices in `everyone` of the speakers who are likely to score highest."""
        if not rows:
            return {}
        columns = probe.shortlist(np.array(rows), everyone.columns, _SHORTLIST)
        return dict(zip(rows, everyone.columns.searchsorted(columns).tolist(), strict=True))

    def _score_rows(
        self,
        probe: Probe,
        quality: Floats,
        embedded: Mapping[int, Embedding],
        wanted: Mapping[int, Candidates],
        candidates: Candidates,
    ) -> dict[int, ScoredSpeech]:
        """The network has heard either all of these rows or none."""
        asked, (columns, is_reference) = list(wanted), candidates.scored
        rows, quality = np.array(asked, np.intp), quality[asked]
        raw = probe.scores(rows, columns)
        is_scored = np.asarray(np.isfinite(raw).all(1))
        raw[~is_scored] = 0
        calibration, heard = self.model.calibration, quality
        if (opinion := self.model.second_opinion) and asked[0] in embedded:
            embeddings = [embedded[row] for row in asked]
            vectors = np.array([each.vector for each in embeddings])
            cosines = neural.cosines(vectors, is_wide(quality), self._embeddings, columns, is_reference)
            calibration, heard = opinion.calibration, heard_part(quality, embeddings)
            raw = opinion.fuse(raw, cosines, heard)
        cues = trial_cues(probe, rows, columns, quality, self._exposure)
        scores = calibration.scores(raw, heard, subset(self._terms, columns), cues, is_reference)
        is_provisional = opinion is not None and asked[0] not in embedded
        if candidates.site:
            scores = candidates.site.adjust(scores)

        def own(at: int, its: Candidates) -> Scores:
            return (
                scores[at]
                if len(its.columns) == len(columns)
                else scores[at, columns.searchsorted(its.columns)]
            )

        return {
            row: ScoredSpeech(sums, its, own(at, its), scored, is_provisional)
            for at, ((row, its), sums, scored) in enumerate(
                zip(wanted.items(), quality.tolist(), is_scored.tolist(), strict=True)
            )
        }
