"""The default recogniser: a background GMM's means, adapted to each speaker and to each stream.

A frame only adds to its stream's statistics, so its cost does not grow with the bank.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ....config.settings import Settings
from ....dsp import degrade
from ....dsp.audio.files import Recording
from ....dsp.chunks import Chunks
from ....dsp.clips import speech_chunks
from ....dsp.gate import Gate
from ....dsp.types import NARROW_RATE, Floats, Ints, Mask
from ..interface import Arrays, Probe, Recogniser, Voiceprints, highest, subset, voiceprint_layout
from ..quality import FRAMES, is_wide, quality
from .statistics import Extractor
from .supervector import Embedded, EnrolledVectors, Precision, Reference, Space, unit

# In a large bank, the sketches pick this many speakers, among whom the sign bits pick the shortlist.
_SKETCH_KEEPS = 2000
# The dev speakers' squared distance from the usual mix of sounds is about the first of these, plus the second
# over their frames of speech.
_USUAL_DISTANCE, _CHANCE_DISTANCE_FRAMES = 0.075, 30


class _Condition(NamedTuple):
    weight: float
    speed: float = 1  # a voice is a little higher on one day and lower on another
    snr_db: int | None = None


# The reduced set of conditions in which a speaker is enrolled, chosen by hand on the dev speakers.
_ON_THE_LINE = (_Condition(1), _Condition(0.4, 1.015, 25), _Condition(0.4, 0.985, 25), _Condition(0.4, 1, 10))
_IN_THE_ROOM = (_Condition(1), _Condition(0.5, 1.015), _Condition(0.5, 0.985))


def within(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


class _Band:
    """Those rows of a probe that are scored in one band."""

    def __init__(self, space: Space, extractor: Extractor, statistics: Floats, inside: Mask) -> None:
        self.inside, self.rows = inside, inside.cumsum() - 1
        if inside.any():
            self.embedded = space.embed(extractor.vectors(subset(statistics, inside.nonzero()[0]), space))


class _Probe(Probe):
    """In the wide band where both sides have it, else in the telephone band."""

    def __init__(self, adapted: Adapted, statistics: Floats) -> None:
        self._adapted, self._statistics, wide = adapted, statistics, is_wide(statistics)
        self._narrow = _Band(adapted.narrow, adapted.extractor, statistics, ~wide | ~adapted.has_wide.all())
        self._wide = _Band(adapted.wide, adapted.extractor, statistics, wide)

    def _in_bands(
        self, compare: Callable[[Embedded, Ints, EnrolledVectors, Ints], Floats], rows: Ints, columns: Ints
    ) -> Floats:
        scores = np.empty((len(rows), len(columns)), np.float32)
        usable = (np.ones(1, bool), subset(self._adapted.has_wide, columns))
        for band, enrolled, where in zip(
            (self._narrow, self._wide), self._adapted.enrolled, usable, strict=True
        ):
            if (inside := band.inside[rows]).any():
                found = compare(band.embedded, band.rows[rows[inside]], enrolled, columns)
                scores[inside] = found if np.all(where) else np.where(where, found, scores[inside])
        return scores

    def scores(self, rows: Ints, columns: Ints, precision: Precision = "exact") -> Floats:
        return self._in_bands(partial(Embedded.scores, precision=precision), rows, columns)

    def shared_channel(self, rows: Ints, columns: Ints) -> Floats:
        return self._in_bands(Embedded.sharing, rows, columns)

    def shared_sounds(self, rows: Ints, columns: Ints) -> Floats:
        return np.asarray(np.maximum(self._sounds[rows] @ subset(self._adapted.sounds, columns).T, 0))

    @cached_property
    def _sounds(self) -> Floats:
        return unit(self._adapted.sound_mix(self._statistics))

    def shortlist(self, rows: Ints, columns: Ints, count: int) -> Ints:
        likely = highest(self.scores(rows, columns, "sketch"), columns, _SKETCH_KEEPS)
        return np.concatenate(
            [highest(self.scores(rows[[at]], each, "signs"), each, count) for at, each in enumerate(likely)]
        )

    def similarity(self, pairs: Ints) -> Floats:
        similarity, both_wide = np.empty(len(pairs), np.float32), self._wide.inside[pairs].all(1)
        narrow = self._narrow
        if not narrow.inside[pairs[~both_wide]].all():
            needed = np.isin(np.arange(len(self._statistics)), pairs[~both_wide])
            narrow = _Band(self._adapted.narrow, self._adapted.extractor, self._statistics, needed)
        for band, inside in ((narrow, ~both_wide), (self._wide, both_wide)):
            if inside.any():
                similarity[inside] = band.embedded.similarity(band.rows[pairs[inside]])
        return similarity

    def similarity_matrix(self) -> Floats:
        if self._wide.inside.all():
            return self._wide.embedded.similarity_matrix()
        everyone = np.ones(len(self._statistics), bool)
        return _Band(
            self._adapted.narrow, self._adapted.extractor, self._statistics, everyone
        ).embedded.similarity_matrix()

    def reference(self, row: int) -> Reference:
        band = self._wide if self._wide.inside[row] else self._narrow
        return band.embedded.reference(int(band.rows[row]))

    def similarity_to(self, rows: Ints, references: Sequence[Reference]) -> Floats:
        similarity, wide = np.full(len(rows), np.nan, np.float32), self._wide.inside[rows]
        is_comparable = wide == [len(each.vector) == len(self._adapted.wide.centre) for each in references]
        for band, inside in ((self._narrow, is_comparable & ~wide), (self._wide, is_comparable & wide)):
            if inside.any():
                similarity[inside] = band.embedded.similarity_to(
                    band.rows[rows[inside]], list(compress(references, inside))
                )
        return similarity


class Adapted(Recogniser):
    """A voiceprint has a part for the telephone band and a part for the wide band."""

    def __init__(self, gate: Gate, arrays: Arrays, _: Settings) -> None:
        self.gate, self.extractor = gate, Extractor(arrays)
        self._usual_sounds = np.sqrt(arrays["occupancy"])
        self.narrow_width = self.extractor.narrow_width
        self.narrow, self.wide = (Space(**within(arrays, f"{band}.")) for band in ("narrow", "wide"))
        self.voiceprint = voiceprint_layout(
            ("sounds", "<f4", len(self._usual_sounds)),
            ("narrow", self.narrow.voiceprint_layout),
            ("wide", self.wide.voiceprint_layout),
        )
        self.load(np.empty(0, self.voiceprint))

    def statistics(self, chunks: Chunks) -> Floats:
        return self.extractor(chunks)

    def sound_mix(self, statistics: Floats) -> Floats:
        """[rows, Gaussians]: how the Gaussians' shares differ from those in the training speech, as roots."""
        return np.asarray(np.sqrt(self.extractor.occupancy(statistics)) - self._usual_sounds)

    def _unusual_sounds(self, statistics: Any) -> Floats:
        """An enrolment's mix of sounds, scaled by how far it is beyond what ordinary reading shows."""
        (mix,) = self.sound_mix(statistics[None])
        chance = _USUAL_DISTANCE + _CHANCE_DISTANCE_FRAMES / max(statistics[FRAMES], 1)
        return np.asarray(unit(mix) * np.sqrt(10 * max(mix @ mix - chance, 0)))

    def _in_condition(self, clip: Recording, condition: _Condition, *, by_phone: bool) -> Floats:
        samples = degrade.at_speed(clip.samples, condition.speed)
        if condition.snr_db is not None:
            noise = degrade.white_noise(len(samples), np.random.default_rng(condition.snr_db))
            samples = degrade.add_noise(samples, clip.rate, noise, condition.snr_db)
        return (
            self.hear(degrade.telephone(samples, clip.rate), NARROW_RATE)
            if by_phone
            else self.hear(samples, clip.rate)
        )

    def _pooled(
        self, space: Space, conditions: Sequence[_Condition], clips: Sequence[tuple[Recording, bool]]
    ) -> np.ndarray:
        heard = np.array(
            [
                sum(self._in_condition(clip, each, by_phone=by_phone) for clip, by_phone in clips)
                for each in conditions
            ]
        )
        # Noise can drown a poor recording, and such a condition must then count for little.
        weights = np.array([each.weight for each in conditions], np.float32) * (heard[:, FRAMES] + 1e-3)
        return space.voiceprint(weights @ self.extractor.vectors(heard + 1e-9, space))

    def enrol(self, clips: Sequence[Recording]) -> Voiceprints:
        heard = np.array(
            [quality(speech_chunks(each.samples, each.rate, self.gate)).sum(0) for each in clips]
        )
        wide = is_wide(heard)
        voiceprint = np.zeros((), self.voiceprint)
        voiceprint["narrow"] = self._pooled(self.narrow, _ON_THE_LINE, list(zip(clips, wide, strict=True)))
        voiceprint["quality"], voiceprint["wide"]["cohort_std"] = heard.sum(0), 1
        voiceprint["sounds"] = self._unusual_sounds(sum(self.hear(each.samples, each.rate) for each in clips))
        # The wide band is used when most of the speech has it, and the quality is then that speech's.
        if heard[wide, FRAMES].sum() >= max(heard[~wide, FRAMES].sum(), 1):
            voiceprint["quality"] = heard[wide].sum(0)
            voiceprint["wide"] = self._pooled(
                self.wide, _IN_THE_ROOM, [(clip, False) for clip in compress(clips, wide)]
            )
        return voiceprint

    def load(self, voiceprints: Voiceprints) -> None:
        self.has_wide, self.sounds = is_wide(voiceprints["quality"]), voiceprints["sounds"].copy()
        self.enrolled = EnrolledVectors(voiceprints["narrow"]), EnrolledVectors(voiceprints["wide"])

    def probe(self, statistics: Floats) -> Probe:
        return _Probe(self, statistics)
