"""The bank as it is held in memory, and the making of the voiceprints that it lacks."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ...config.errors import SpeakerdError
from ..bank.clip import Clip
from ..bank.store import Bank
from ..recognisers.interface import Voiceprints
from .calibration import Site
from .model import Model


@dataclass(frozen=True)
class Catalogue:
    speakers: list[str]
    voiceprints: Voiceprints  # the speakers', then those of each site's cohort
    checksums: Mapping[str, int] = field(default_factory=dict)
    groups: Mapping[str, set[str]] = field(default_factory=dict)
    sites: Mapping[str, tuple[Site, range]] = field(default_factory=dict)  # by feed, with the cohort's rows
    revision: str = ""
    lacking: Sequence[str] = ()  # speakers who have no voiceprint for this model yet

    @classmethod
    def read(cls, bank: Bank, model: Model, former: Self | None = None) -> Self:
        """Only what has changed since `former` is fetched."""
        layout = model.recogniser.voiceprint
        with bank.database.transaction(write=False):
            checksums, stored_sites = bank.checksums(model.id), bank.sites(model.id)
            speakers = sorted(checksums)
            cohorts = [data for site in stored_sites.values() for data in site.cohort.values()]
            rows = np.empty((len(speakers) + len(cohorts), layout.itemsize), np.uint8)
            known = former.rows_unchanged(checksums) if former else {}
            try:
                for row, speaker in zip(rows, speakers, strict=False):
                    if former and speaker in known:
                        row[:] = former.voiceprints[known[speaker], None].view(np.uint8)
                    else:
                        row[:] = np.frombuffer(bank.voiceprint(speaker, model.id), np.uint8)
                for row, data in zip(rows[len(speakers) :], cohorts, strict=True):
                    row[:] = np.frombuffer(data, np.uint8)
                sites, start = {}, len(speakers)
                for feed, stored in stored_sites.items():
                    cohort = range(start, start + len(stored.cohort))
                    sites[feed], start = (Site(**json.loads(stored.fit)), cohort), cohort.stop
            except (ValueError, TypeError) as error:
                raise SpeakerdError(
                    f"{bank.name} is damaged; restore it from an export or a backup"
                ) from error
            lacking = [speaker for speaker in bank.ids() if speaker not in checksums]
            return cls(
                speakers, rows.view(layout)[:, 0], checksums, bank.groups(), sites, bank.revision(), lacking
            )

    def rows_unchanged(self, checksums: Mapping[str, int]) -> dict[str, int]:
        """Of the speakers whose voiceprints still have these checksums."""
        return {
            speaker: row
            for row, speaker in enumerate(self.speakers)
            if checksums.get(speaker) == self.checksums.get(speaker, -1)
        }


def voiceprint_of(clips: Sequence[Clip], model: Model) -> bytes:
    return model.enrol([clip.recording() for clip in clips]).tobytes()


def remake_voiceprint(bank: Bank, model: Model, speaker: str) -> None:
    if clips := bank.clips(speaker):  # they may have been forgotten meanwhile
        try:
            voiceprint = voiceprint_of(clips, model)
        except SpeakerdError as error:
            raise SpeakerdError(f"{speaker}: {error}") from error
        bank.cache_voiceprint(speaker, model.id, voiceprint, clips)
