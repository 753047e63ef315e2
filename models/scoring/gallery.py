"""The enrolled speakers as they are held in memory, and the part of them that one feed may see."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...config.settings import FeedRules
from ...dsp.types import Ints
from ..recognisers.interface import Voiceprints
from .site import Site

ALL_FEEDS = "+"  # no feed can have this name


@dataclass(frozen=True, eq=False)
class Candidates:
    """The speakers whom some speech is scored against, and the site correction for those scores."""

    speakers: list[str]
    columns: Ints  # each one's row of the gallery's voiceprints, in rising order
    site: Site | None = None
    cohort: range = range(0)  # the rows of that site's cohort

    @cached_property
    def index(self) -> dict[str, int]:
        return {speaker: at for at, speaker in enumerate(self.speakers)}

    def subset(self, indices: Iterable[int]) -> Candidates:
        rising = sorted(indices)
        return replace(self, speakers=[self.speakers[at] for at in rising], columns=self.columns[rising])


@dataclass(frozen=True)
class Gallery:
    """The whole bank at one revision, for one model."""

    speakers: list[str]
    voiceprints: Voiceprints  # the speakers', then those of each site's cohort
    checksums: Mapping[str, int] = field(default_factory=dict)
    groups: Mapping[str, set[str]] = field(default_factory=dict)
    sites: Mapping[str, tuple[Site, range]] = field(default_factory=dict)  # by feed, with the cohort's rows
    revision: str = ""
    lacking: Sequence[str] = ()  # speakers who have no voiceprint for this model yet

    def candidates(self, rules: FeedRules, site_feed: str) -> Candidates:
        members = set(self.speakers) if rules.group is None else self.groups.get(rules.group, ())
        columns = [column for column, speaker in enumerate(self.speakers) if speaker in members]
        site, cohort = self.sites.get(site_feed, (None, range(0)))
        return Candidates([self.speakers[at] for at in columns], np.array(columns, np.intp), site, cohort)

    def rows_unchanged(self, checksums: Mapping[str, int]) -> dict[str, int]:
        """The rows of the speakers whose voiceprints still have these checksums."""
        return {
            speaker: row
            for row, speaker in enumerate(self.speakers)
            if checksums.get(speaker) == self.checksums.get(speaker, -1)
        }

    def former_columns(self, former: Gallery) -> Ints:
        """Where each voiceprint stood in `former`, or -1 if it is new or has changed."""
        unchanged, columns = former.rows_unchanged(self.checksums), np.full(len(self.voiceprints), -1)
        columns[: len(self.speakers)] = [unchanged.get(speaker, -1) for speaker in self.speakers]
        for feed, (site, cohort) in former.sites.items():
            if (now := self.sites.get(feed)) and now[0] == site and len(now[1]) == len(cohort):
                columns[now[1]] = cohort
        return columns
