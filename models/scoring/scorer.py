"""A model with the bank's speakers preloaded, and what each feed may see of them."""

import copy
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...config.settings import FeedRules, Settings
from ...dsp.types import Floats, Ints
from ..bank.store import ALL_FEEDS, Bank
from ..decisions.thresholds import Heard, Panel
from ..recognisers.interface import QUALITY, Probe, subset
from ..recognisers.place import places_for
from .calibration import Scores, Site, speaker_terms
from .gallery import Catalogue, remake_voiceprint
from .model import Model

_SCORED_IN_FULL = 300  # with more speakers than this, only the likeliest are scored exactly
_CANDIDATES = 6
_NO_PAIRS = np.empty((0, 2), np.intp)


@dataclass(frozen=True, eq=False)
class Roster:
    """The speakers that a feed knows, and how its scores are calibrated."""

    panel: Panel
    gives_names: bool
    site: Site | None
    cohort: Ints


@dataclass(frozen=True)
class Question:
    """One stream's rows of evidence. In a large bank, the `wanted` and the first row's best are scored."""

    roster: Roster
    rows: Sequence[int]
    wanted: Collection[str | None] = ()
    wants_everyone: bool = False
    searches: bool = True


class Scorer:
    def __init__(self, model: Model, catalogue: Catalogue, settings: Settings) -> None:
        self.model, self.catalogue, self._settings = model, catalogue, settings
        self.recogniser = copy.copy(model.recogniser)
        self.recogniser.load(catalogue.voiceprints)
        self._terms = speaker_terms(catalogue.voiceprints["quality"])
        self._places = catalogue.voiceprints["place"].copy()
        self._rosters: dict[tuple[FeedRules, str], Roster] = {}

    def _panel(self, columns: Iterable[int]) -> Panel:
        rising = sorted(columns)
        return Panel([self.catalogue.speakers[column] for column in rising], np.array(rising, np.intp))

    def roster(self, feed: str) -> Roster:
        rules = self._settings.rules(feed)
        site_key = feed if feed in self.catalogue.sites else ALL_FEEDS
        if (rules, site_key) not in self._rosters:
            speakers = self.catalogue.speakers
            members = set(speakers) if rules.group is None else self.catalogue.groups.get(rules.group, ())
            panel = self._panel(column for column, speaker in enumerate(speakers) if speaker in members)
            site, cohort = self.catalogue.sites.get(site_key, (None, range(0)))
            self._rosters[rules, site_key] = Roster(
                panel, not rules.verify_only, site, np.array(cohort, np.intp)
            )
        return self._rosters[rules, site_key]

    def hear(
        self, evidence: Floats, questions: Sequence[Question], pairs: Ints = _NO_PAIRS
    ) -> tuple[dict[int, Heard], Floats]:
        """The rows that are asked about, and the log-likelihood ratio that each pair of rows is one voice."""
        probe, quality = self.recogniser.probe(evidence), evidence[:, :QUALITY].copy()
        by_roster = defaultdict(list)
        for question in questions:
            is_whole = question.wants_everyone or len(question.roster.panel.speakers) <= _SCORED_IN_FULL
            by_roster[question.roster, is_whole].append(question)
        heard: dict[int, Heard] = {}
        for (roster, is_whole), alike in by_roster.items():
            if is_whole:
                heard |= self._hear(
                    probe, quality, [row for each in alike for row in each.rows], roster, roster.panel
                )
            else:
                for question, panel in zip(alike, self._shortlists(probe, alike, roster), strict=True):
                    heard |= self._hear(probe, quality, question.rows, roster, panel)
        return heard, self.model.same_voice(probe, quality, pairs)

    def _shortlists(self, probe: Probe, questions: Sequence[Question], roster: Roster) -> list[Panel]:
        everyone = roster.panel
        likely = {}
        if rows := [each.rows[0] for each in questions if each.searches and roster.gives_names]:
            likely = dict(
                zip(
                    rows, probe.shortlist(np.array(rows), everyone.columns, _CANDIDATES).tolist(), strict=True
                )
            )
        panels = []
        for each in questions:
            places = [everyone.places[name] for name in each.wanted if name in everyone.places]
            panels.append(self._panel({*likely.get(each.rows[0], ()), *everyone.columns[places].tolist()}))
        return panels

    def _hear(
        self, probe: Probe, quality: Floats, asked: Sequence[int], roster: Roster, panel: Panel
    ) -> dict[int, Heard]:
        rows, columns = np.array(sorted(set(asked)), np.intp), np.concatenate([panel.columns, roster.cohort])
        raw = probe.scores(rows, columns)
        is_scored = np.asarray(np.isfinite(raw).all(1))
        raw[~is_scored] = 0
        shared = probe.in_common(rows, columns, places_for(quality[rows], subset(self._places, columns)))
        scores: Scores = self.model.calibration.scores(
            raw, quality[rows], subset(self._terms, columns), shared
        )
        if roster.site:
            scores = roster.site.adjust(scores, len(panel.columns))
        return {
            row: Heard(quality[row].tolist(), panel, scores[at], scored)
            for at, (row, scored) in enumerate(zip(rows.tolist(), is_scored.tolist(), strict=True))
        }


def load_scorer(
    bank: Bank, model: Model, settings: Settings, progress: Callable[[Sequence[str]], Iterable[str]] = iter
) -> Scorer:
    """With everyone in the bank, making the voiceprints that this model has not made yet."""
    catalogue = Catalogue.read(bank, model)
    if catalogue.lacking:
        for speaker in progress(catalogue.lacking):
            remake_voiceprint(bank, model, speaker)
        catalogue = Catalogue.read(bank, model, catalogue)
    return Scorer(model, catalogue, settings)
