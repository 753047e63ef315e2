"""The enrolled speakers as they are held in memory, and the part of them that one feed may see."""

import heapq
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from ...config.settings import FeedRules
from ...dsp.fingerprint import Bits
from ...dsp.types import Ints, Mask
from ..recognisers.interface import Voiceprints
from .opt_outs import OptOuts, has_opted_out
from .site import Site

ALL_FEEDS = "+"  # no feed can have this name


# With more speakers than the first, a rough search picks the few who are scored exactly, and only a sample of
# the second size shows the site. Both were set by timing.
SCORED_IN_FULL = 300
_REFERENCE_SAMPLE = 24


@dataclass(frozen=True, eq=False)
class Candidates:
    """The speakers whom some speech is scored against, and those whose scores show the site."""

    speakers: list[str]
    columns: Ints  # each one's row of the gallery's voiceprints, in rising order
    reference: Ints  # rows too: these speakers or a sample of them, and any cohort from `speakerd calibrate`
    site: Site | None = None
    why_absent: Callable[[str], str | None] = lambda _: None  # for a claim on someone who is not among them
    fingerprint: Callable[[str], Bits] = lambda _: np.empty(0, np.uint32)  # of a speaker's known recordings

    @cached_property
    def index(self) -> dict[str, int]:
        return {speaker: at for at, speaker in enumerate(self.speakers)}

    @cached_property
    def scored(self) -> tuple[Ints, Mask]:
        """All the rows to score, and which of them are the reference."""
        rows = np.union1d(self.columns, self.reference)
        is_reference = np.zeros(len(rows), bool)
        is_reference[rows.searchsorted(self.reference)] = True
        return rows, is_reference

    def without(self, speaker: str) -> Candidates:
        if (at := self.index.get(speaker)) is None:
            return self
        speakers, reference = self.speakers[:at] + self.speakers[at + 1 :], self.reference != self.columns[at]
        return replace(
            self, speakers=speakers, columns=np.delete(self.columns, at), reference=self.reference[reference]
        )

    def subset(self, indices: Iterable[int]) -> Candidates:
        rising = sorted(indices)
        speakers = [self.speakers[at] for at in rising]
        return Candidates(
            speakers, self.columns[rising], self.reference, self.site, self.why_absent, self.fingerprint
        )


def _why_absent(enrolling: Collection[str], opt_outs: OptOuts, group: str | None, speaker: str) -> str | None:
    return (
        "enrolling"
        if speaker in enrolling
        else "opted_out"
        if has_opted_out(speaker, opt_outs, group)
        else None
    )


def _fingerprint(
    enrolments: Mapping[str, bytes], calls: Mapping[str, Mapping[str, bytes]], speaker: str
) -> Bits:
    return np.frombuffer(b"".join([enrolments.get(speaker, b""), *calls.get(speaker, {}).values()]), "<u4")


@dataclass(frozen=True)
class Gallery:
    """The whole bank at one revision, for one model."""

    speakers: list[str]
    voiceprints: Voiceprints  # the speakers', then those of each site's cohort
    checksums: Mapping[str, int] = field(default_factory=dict)
    groups: Mapping[str, set[str]] = field(default_factory=dict)
    sites: Mapping[str, tuple[Site, Mapping[str, int]]] = field(
        default_factory=dict
    )  # by feed, with cohort rows
    revision: str = ""
    lacking: Sequence[str] = ()  # speakers who have no voiceprint for this model yet
    enrolling: Collection[str] = ()  # speakers who have too little speech for one
    opt_outs: OptOuts = field(default_factory=dict)
    people: Mapping[str, str] = field(default_factory=dict)  # the speakers' entities in Home Assistant
    fingerprints: Mapping[str, bytes] = field(default_factory=dict)  # of each speaker's enrolment
    # And of their accepted calls, by when each was kept. These come so often that they are added in place.
    calls: dict[str, dict[str, bytes]] = field(default_factory=dict)

    def candidates(
        self, rules: FeedRules, site_feed: str, barred_groups: Iterable[str | None] = ()
    ) -> Candidates:
        members = set(self.speakers if rules.group is None else self.groups.get(rules.group, ()))
        members = members.difference(*(self.groups.get(each or "", ()) for each in barred_groups))
        columns = [column for column, speaker in enumerate(self.speakers) if speaker in members]
        speakers, (site, cohort) = (
            [self.speakers[at] for at in columns],
            self.sites.get(site_feed, (None, {})),
        )
        # A voice that is in the cohort and enrolled too would count against itself.
        outsiders = [row for name, row in cohort.items() if name not in members]
        reference = columns
        if len(columns) > SCORED_IN_FULL:
            # By a hash of the id, so that the sample hardly changes as people come and go.
            reference = heapq.nsmallest(
                _REFERENCE_SAMPLE, columns, lambda at: zlib.crc32(self.speakers[at].encode())
            )
        enrolling = {each for each in self.enrolling if rules.group is None or each in members}
        why_absent = partial(_why_absent, enrolling, self.opt_outs, rules.group)
        return Candidates(
            speakers,
            np.array(columns, np.intp),
            np.array(reference + outsiders, np.intp),
            site,
            why_absent,
            partial(_fingerprint, self.fingerprints, self.calls),
        )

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
                columns[list(now[1].values())] = list(cohort.values())
        return columns
