"""`speakerd study conditions`: the experiments of D'Almeida et al. on training and test noise."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soxr

from ..config.settings import Settings
from ..dsp.audio import g711
from ..dsp.audio.files import Recording
from ..dsp.clips import speech_chunks
from ..dsp.spectrum import BAND_EDGES_HZ
from ..dsp.types import NARROW_RATE, WIDE_RATE, Floats
from ..models.parallel import Track, in_parallel
from ..models.recognisers.gaussians import expand
from ..models.recognisers.multicondition import (
    Mixtures,
    Multicondition,
    fit_speaker,
    in_condition,
    speech_features,
)
from ..models.scoring.model import load_model
from ..models.training.corpus import read_dev

GRIDS = {"text": (60, 50, 40, 30, 26, 20, 16, 10), "tables": (30, 25, 20, 15, 13, 10, 8, 5)}
SESSIONS = ("same_recording", "other_recording")

_OTHER_RECORDINGS = 4  # of each speaker
_TYPICAL_LOG_LIKELIHOOD = -20


class Coding(NamedTuple):
    rate: int
    samples: str

    def __str__(self) -> str:
        return f"{self.rate // 1000} kHz {self.samples}"


_16K, _11K, _8K = (Coding(rate, "16-bit") for rate in (16000, 11025, 8000))
_MULAW, _LINEAR = Coding(8000, "μ-law"), Coding(8000, "8-bit")
CODINGS = (_16K, _11K, _8K, _MULAW, _LINEAR)
PAIRS = (*((each, each) for each in CODINGS), (_8K, _MULAW), (_8K, _LINEAR))  # training, then test
_POOLED_PAIR = (_8K, _MULAW)


@dataclass(frozen=True)
class _Study:
    recogniser: Multicondition
    snrs: Sequence[int]

    def features(
        self, clip: Floats, seed: int, codings: Sequence[Coding] = CODINGS
    ) -> dict[Coding, list[Floats]]:
        """At each SNR. As in the paper, noise is added at 16 kHz and the bands reach half the rate."""
        found: dict[Coding, list[Floats]] = {coding: [] for coding in codings}
        for snr_db in self.snrs:
            noisy = in_condition(Recording(clip, WIDE_RATE), snr_db, np.random.default_rng([seed, snr_db]))
            resampled = {
                rate: soxr.resample(noisy, WIDE_RATE, rate) for rate in {each.rate for each in codings}
            }
            for coding in codings:
                samples = resampled[coding.rate] / np.abs(resampled[coding.rate]).max()
                if coding == _MULAW:
                    samples = g711.decode(g711.encode(samples, "mulaw"), "mulaw")
                else:
                    steps = 127 if coding == _LINEAR else 32767
                    samples = np.rint(samples * steps) / steps
                rate = NARROW_RATE if coding.rate == NARROW_RATE else WIDE_RATE
                chunks = speech_chunks(soxr.resample(samples, coding.rate, rate), rate, self.recogniser.gate)
                bands = range(int(np.sum(BAND_EDGES_HZ[2:] <= coding.rate * 0.476)))
                found[coding].append(speech_features(chunks, self.recogniser.prior, bands))
        return found


def _likelihoods(mixtures: Mixtures, features: Floats) -> Floats:
    return mixtures.likelihoods(expand(features), np.full(len(features), _TYPICAL_LOG_LIKELIHOOD, np.float32))


def _microseconds(matrices: Floats, features: Floats) -> float:
    """To score one frame against every speaker."""
    mixtures, times = Mixtures(matrices), []
    for _ in range(7):
        began = time.perf_counter()
        _likelihoods(mixtures, features)
        times.append(time.perf_counter() - began)
    return round(min(times) / len(features) * 1e6, 1)


def study_conditions(
    corpus: Path, snrs: Sequence[int], size: int, settings: Settings, track: Track
) -> dict[str, Any]:
    """Percentages of tests whose speaker scores highest, for single conditions and combined models."""
    recogniser = load_model(settings.model_copy(update={"recogniser": "multicondition"})).recogniser
    assert isinstance(recogniser, Multicondition)
    study = _Study(recogniser, snrs)
    speakers = [(each, each.enrolment) for each in read_dev(corpus) if each.enrolment is not None]
    tests = [
        (owner, session, clip)
        for owner, (speaker, _) in enumerate(speakers)
        for session, clips in enumerate((speaker.same_session, speaker.tests[:_OTHER_RECORDINGS]))
        for clip in clips
    ]

    def enrol(owner: int) -> tuple[dict[Coding, list[Floats]], list[Floats]]:
        heard = study.features(speakers[owner][1], owner)
        return {c: [fit_speaker([x], pooled=False) for x in heard[c]] for c in CODINGS}, heard[
            _POOLED_PAIR[0]
        ]

    enrolled = list(in_parallel(enrol, range(len(speakers)), "enrolling", track))
    matrices = {coding: np.array([gmms[coding] for gmms, _ in enrolled]) for coding in CODINGS}
    banks = {coding: Mixtures(each.reshape(-1, *each.shape[2:])) for coding, each in matrices.items()}
    conditions = range(len(snrs))
    reduced = list(itertools.combinations(conditions, size))
    models = [*((each,) for each in conditions), tuple(conditions), *reduced]
    priors = np.array([np.isin(conditions, each) / len(each) for each in models], np.float32).T

    def test(index: int) -> tuple[list[list[np.ndarray]], list[Floats]]:
        heard = study.features(tests[index][2], len(speakers) + index)

        def is_right(trained: Coding, features: Floats) -> np.ndarray:
            totals = np.zeros((len(speakers), len(models)))
            for start in range(0, len(features), 50):
                mixed = (
                    _likelihoods(banks[trained], features[start : start + 50]).reshape(-1, len(snrs)) @ priors
                )
                totals += np.log(mixed, out=mixed).reshape(-1, *totals.shape).sum(0)
            return np.asarray((totals.argmax(0) == tests[index][0]) & bool(len(features)))

        return [[is_right(trained, x) for x in heard[tested]] for trained, tested in PAIRS], heard[
            _POOLED_PAIR[1]
        ]

    outcomes = list(in_parallel(test, range(len(tests)), "testing", track))
    sessions = {name: np.array([each == at for _, each, _ in tests]) for at, name in enumerate(SESSIONS)}
    sessions = {name: rows for name, rows in sessions.items() if rows.any()}
    right = np.array([each for each, _ in outcomes])  # [tests, PAIRS, test SNRs, models]
    rates = {name: 100 * right[rows].mean(0) for name, rows in sessions.items()}
    first_reduced = len(snrs) + 1
    best = first_reduced + int(np.mean(list(rates.values()), (0, 1, 2))[first_reduced:].argmax())
    chosen, papers = models[best], first_reduced + reduced.index((0, 3, 5, 7)) if size == 4 else None

    def pooled_model(owner: int) -> Floats:
        return fit_speaker([enrolled[owner][1][at] for at in chosen], pooled=True)

    pooled = Mixtures(np.array(list(in_parallel(pooled_model, range(len(speakers)), "pooling", track))))
    pooled_right = np.array(
        [
            [np.log(_likelihoods(pooled, x)).sum(0).argmax() == owner for x in heard]
            for (owner, _, _), (_, heard) in zip(tests, outcomes, strict=True)
        ]
    )

    def described(table: np.ndarray) -> dict[str, Any]:
        own_best = first_reduced + int(table[:, first_reduced:].mean(0).argmax())
        combined = {"full": len(snrs), "reduced": best, "papers_set": papers}
        return {
            "single": table[:, : len(snrs)].T.round(1).tolist(),
            **{name: table[:, at].round(1).tolist() for name, at in combined.items() if at},
            "own_best_db": [snrs[at] for at in models[own_best]],
        }

    def cost(members: Sequence[int]) -> float:
        return _microseconds(np.concatenate([matrices[_8K][:, at] for at in members], 2), enrolled[0][1][0])

    return {
        "snrs_db": list(snrs),
        "speakers": len(speakers),
        "tests": {name: int(rows.sum()) for name, rows in sessions.items()},
        "best_db": [snrs[at] for at in chosen],
        "microseconds_a_frame": {"full": cost(conditions), "reduced": cost(chosen)},
        "pairs": [
            {"trained": str(trained), "tested": str(tested)}
            | {name: described(each[at]) for name, each in rates.items()}
            for at, (trained, tested) in enumerate(PAIRS)
        ],
        "pooled": {"trained": str(_POOLED_PAIR[0]), "tested": str(_POOLED_PAIR[1])}
        | {name: (100 * pooled_right[rows].mean(0)).round(1).tolist() for name, rows in sessions.items()},
    }
