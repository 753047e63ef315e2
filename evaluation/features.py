"""`speakerd study features`: the covariance paper's parameterisations under mismatch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from ..config.errors import SpeakerdError
from ..config.features import DEFAULT_FEATURES
from ..config.settings import Settings
from ..dsp import degrade
from ..dsp.clips import speech_chunks
from ..dsp.gate import Gate
from ..dsp.types import NARROW_RATE, WIDE_RATE, Floats, Ints
from ..models.parallel import Track, in_parallel
from ..models.recognisers import covariance
from ..models.recognisers.covariance import COHORT_SIZE, SIDE, Parameterisation, likelihood
from ..models.scoring.model import load_model
from ..models.training.corpus import read_audio, read_dev, read_typical
from .metrics import errors_at, most_permissive_equal_error

COMBINATIONS = [
    "lpcc",
    "lpcc3",
    "sigma",
    "acw",
    "cms",
    "cms+acw",
    "cms+acw+sigma",
    "cms+sigma",
    "cms+lw",
    "acw+sigma",
    "pf",
    "cms+pf",
    "cms+pf+sigma",
]
MISMATCHES = ("none", "microphone", "session", "both")
COHORT_SIZES = (0, 1, 2, 3, 5, 10, 20)

_MICROPHONE_PAIRS = 6
_SENTENCE_CHUNKS = 6  # 3 s of speech, like the paper's test sentences

type Line = Callable[[Floats], Floats]  # from 16 to 8 kHz


def _chunk_moments(clip: Floats, line: Line, gate: Gate) -> Floats:
    """[chunks, without and with ACW, SIDE, SIDE]."""
    chunks = speech_chunks(line(clip), NARROW_RATE, gate)
    return np.stack([covariance.moments(chunks, acw=acw) for acw in (False, True)], 1)


@dataclass(frozen=True)
class _Sentences:
    moments: Floats
    owners: Ints

    @classmethod
    def of(cls, clips: Sequence[tuple[int, Floats]], line: Line, gate: Gate) -> _Sentences:
        found, owners = [], []
        for owner, clip in clips:
            chunks = _chunk_moments(clip, line, gate)
            whole = chunks[: len(chunks) // _SENTENCE_CHUNKS * _SENTENCE_CHUNKS]
            found.append(whole.reshape(-1, _SENTENCE_CHUNKS, 2, SIDE, SIDE).sum(1))
            owners += [owner] * len(found[-1])
        moments = np.concatenate(found)
        has_speech = moments[:, 0, 0, 0] > 5 * SIDE
        return cls(moments[has_speech], np.array(owners)[has_speech])


@dataclass(frozen=True)
class _Experiment:
    speakers: Floats
    cohort: Floats
    tests: dict[str, _Sentences]

    def scores(self, features: str, condition: str, cohort_size: int) -> np.ndarray:
        """[sentences, speakers]: the likelihood, less the largest of the speaker's cohort."""
        kind = Parameterisation(features)
        speakers, cohort, tests = (
            covariance.with_inverses(kind.matrices(each[:, int(kind.has("acw"))]))
            for each in (self.speakers, self.cohort, self.tests[condition].moments)
        )
        found = likelihood(covariance.sphericity(tests, speakers))
        if cohort_size:
            chosen = covariance.nearest(speakers, cohort, cohort_size)
            found -= likelihood(covariance.closest_rival(tests, cohort, chosen))
        return found

    def trials(
        self, features: str, condition: str, cohort_size: int
    ) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """Each speaker's target and impostor scores."""
        scores, owners = self.scores(features, condition, cohort_size), self.tests[condition].owners
        return {
            at: (column[owners == at], column[owners != at])
            for at, column in enumerate(scores.T)
            if np.sum(owners == at) >= 2
        }

    def eer(self, features: str, condition: str, cohort_size: int) -> float:
        """The mean over speakers, each at their own threshold."""
        trials = self.trials(features, condition, cohort_size).values()
        return 100 * float(np.mean([errors_at(most_permissive_equal_error(*each), *each) for each in trials]))

    def transfer(self, fixed_in: str, used_in: str, cohort_size: int) -> np.ndarray:
        """False accepts and rejects. Half of the sentences fix the thresholds, and the rest are tested."""
        fixing, using = (self.trials(DEFAULT_FEATURES, each, cohort_size) for each in (fixed_in, used_in))
        errors = [
            errors_at(
                most_permissive_equal_error(*(side[: len(side) // 2] for side in fixing[at])),
                *(side[len(side) // 2 :] for side in using[at]),
            )
            for at in fixing.keys() & using.keys()
        ]
        return np.asarray(100 * np.mean(errors, 0))


def _models(clips: Sequence[Floats], line: Line, gate: Gate) -> Floats:
    return np.array([_chunk_moments(clip, line, gate).sum(0) for clip in clips])


def _through(microphone: Floats) -> Line:
    return lambda clip: soxr.resample(degrade.convolve(clip, microphone), WIDE_RATE, NARROW_RATE)


def _language(
    corpus: Path, cohort: Sequence[Floats], others: Sequence[Floats], gate: Gate
) -> dict[str, Any] | None:
    """bilingual/NAME-LANGUAGE.*, with one NAME in two languages. The first 30 s of the first enrol."""
    files = sorted(corpus.glob("bilingual/*-*.*"))
    names = [file.stem.rpartition("-")[0] for file in files]
    if not (own := [file for file, name in zip(files, names, strict=True) if names.count(name) == 2][:2]):
        return None

    def line(clip: Floats) -> Floats:
        return degrade.telephone(clip, WIDE_RATE)

    (first,), (second,) = (read_audio(file) for file in own)
    impostors = [(1, clip) for clip in (*others, *(read_audio(file)[0] for file in files if file not in own))]
    targets = {"same_language": first[30 * WIDE_RATE :], "other_language": second}
    tests = {name: _Sentences.of([(0, clip), *impostors], line, gate) for name, clip in targets.items()}
    experiment = _Experiment(
        _models([first[: 30 * WIDE_RATE]], line, gate), _models(cohort, line, gate), tests
    )
    return {
        features: {
            name: [round(experiment.eer(features, name, size), 2) for size in (COHORT_SIZE, 0)]
            for name in tests
        }
        for features in COMBINATIONS
    }


def study_features(corpus: Path, settings: Settings, track: Track) -> dict[str, Any]:
    """Percentages. Each pair of figures is with five cohort speakers, then with none."""
    gate = replace(load_model(settings).recogniser.gate, keeps_lags=True)
    speakers = [(each, each.enrolment) for each in read_dev(corpus) if each.enrolment is not None]
    cohort, microphones = read_typical(corpus), read_audio(corpus / "dev/mics")
    same = [(owner, clip) for owner, (each, _) in enumerate(speakers) for clip in each.same_session]
    other = [(owner, clip) for owner, (each, _) in enumerate(speakers) for clip in each.tests]
    if not same or len(microphones) < 2:
        raise SpeakerdError(
            "this study needs same-* clips and two microphones; docs/model.md gives the layout"
        )
    order = np.random.default_rng(0).permutation(len(microphones))
    pairs = order[: min(len(order) // 2, _MICROPHONE_PAIRS) * 2].reshape(-1, 2).tolist()

    def run(pair: list[int]) -> tuple[np.ndarray, ...]:
        own, another = (_through(microphones[at]) for at in pair)
        sources = ((same, own), (same, another), (other, own), (other, another))
        experiment = _Experiment(
            _models([clip for _, clip in speakers], own, gate),
            _models(cohort, own, gate),
            {name: _Sentences.of(*source, gate) for name, source in zip(MISMATCHES, sources, strict=True)},
        )
        sizes = (COHORT_SIZE, 0)
        return (
            np.array([[[experiment.eer(f, m, n) for n in sizes] for m in MISMATCHES] for f in COMBINATIONS]),
            np.array([[experiment.eer(DEFAULT_FEATURES, m, n) for m in MISMATCHES] for n in COHORT_SIZES]),
            np.array(
                [[[experiment.transfer(a, b, n) for n in sizes] for b in MISMATCHES] for a in MISMATCHES]
            ),
        )

    found = zip(*in_parallel(run, pairs, "microphone pairs", track), strict=True)
    eers, by_size, transfers = (np.mean(each, 0).round(2).tolist() for each in found)

    def table(names: Sequence[Any], rows: list[Any]) -> dict[str, Any]:
        return {
            str(name): dict(zip(MISMATCHES, row, strict=True)) for name, row in zip(names, rows, strict=True)
        }

    return {
        "speakers": len(speakers),
        "microphone_pairs": len(pairs),
        "eer": table(COMBINATIONS, eers),
        "eer_by_cohort_size": table(COHORT_SIZES, by_size),
        "threshold_transfer": table(MISMATCHES, transfers),
        "language_eer": _language(corpus, cohort, [clip for _, clip in same[::2]], gate),
    }
