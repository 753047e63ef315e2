"""Fits a recogniser's calibration on speakers that it was not trained on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from ...dsp import degrade
from ...dsp.audio.files import Recording
from ...dsp.clips import speech_chunks
from ...dsp.degrade import Random
from ...dsp.types import NARROW_RATE, WIDE_RATE, Floats, Ints
from ..recognisers.interface import Recogniser, Voiceprints
from ..recognisers.quality import FRAMES, QUALITY
from ..scoring.calibration import (
    ANCHOR_RATES,
    Calibration,
    pair_terms,
    shift_terms,
    speaker_terms,
    stream_terms,
)
from .augmentation import Augmenter
from .corpus import DevSpeaker
from .shared_channels import SharedChannel

type Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

_DECISION_CHUNKS = (2, 4, 8, 1000)
_SPLIT_CHUNKS = ((3, 2), (4, 3), (6, 4), (9, 2), (10, 4))  # settled and recent speech
_SCENES = (None, False, True, True)  # as recorded, then whether by phone
_LEAST_PLACE = 0.3


@dataclass(frozen=True)
class Trials:
    raw: Floats  # [tests, voiceprints]
    test_quality: Floats
    test_speakers: Ints
    voiceprint_quality: Floats
    voiceprint_speakers: Ints
    similarity: Floats  # [pairs]
    pair_terms: Floats
    pair_speakers: Ints  # [pairs, 2]
    shared_channels: Sequence[SharedChannel] = field(default=(), kw_only=True)


def _enrolments(samples: Floats, augmenter: Augmenter, random: Random) -> list[Recording]:
    """As people enrol: well, briefly, by telephone, and through a poor channel."""
    brief = samples[-round(random.uniform(5, 14) * WIDE_RATE) :]
    by_phone = degrade.telephone(samples[: round(random.uniform(12, 40) * WIDE_RATE)], WIDE_RATE)
    poor = augmenter.hear(samples, random, by_phone=random.random() < 0.5)
    return [
        Recording(samples, WIDE_RATE),
        Recording(brief, WIDE_RATE),
        Recording(by_phone, NARROW_RATE),
        Recording(*poor),
    ]


def run_trials(
    speakers: Sequence[DevSpeaker], augmenter: Augmenter, recogniser: Recogniser, parallel: Map
) -> Trials:
    gate = recogniser.gate
    known = [index for index, speaker in enumerate(speakers) if speaker.enrolment is not None]

    def enrol(index: int) -> list[Voiceprints]:
        samples = speakers[index].enrolment
        assert samples is not None
        return [
            recogniser.enrol([each]) for each in _enrolments(samples, augmenter, np.random.default_rng(index))
        ]

    enrolled = list(parallel(enrol, known))
    voiceprints = np.stack([voiceprint for each in enrolled for voiceprint in each])
    recogniser.load(voiceprints)

    def test(index: int) -> tuple[np.ndarray, ...]:
        random = np.random.default_rng([index, 1])
        rows, halves, others = list[Floats](), list[Floats](), list[tuple[int, int]]()
        for by_phone in _SCENES:
            clips = []
            for samples in speakers[index].tests:
                # Half of the time, someone else takes over through the same channel.
                other = index if random.random() < 0.5 else int(random.integers(len(speakers)))
                newcomer = speakers[other].tests[random.integers(len(speakers[other].tests))]
                level = np.float32(np.sqrt(samples.var() / newcomer.var()))
                call = (
                    samples
                    if other == index
                    else np.concatenate([samples, newcomer[: 5 * WIDE_RATE] * level])
                )
                heard, rate = (
                    (call, WIDE_RATE) if by_phone is None else augmenter.hear(call, random, by_phone=by_phone)
                )
                own = speech_chunks(heard[: len(samples) * rate // WIDE_RATE], rate, gate)
                both = recogniser.statistics(own if other == index else speech_chunks(heard, rate, gate))
                clips.append(both[: len(own.weights) - (other != index)])
                rows += [clips[-1][:chunks].sum(0) for chunks in _DECISION_CHUNKS]
                for settled, recent in _SPLIT_CHUNKS:
                    at = settled if other == index else len(own.weights)
                    pair = (
                        both[max(at - settled - (other != index), 0) : at - (other != index)].sum(0),
                        both[at : at + recent].sum(0),
                    )
                    if pair[0][FRAMES] >= 50 and pair[1][FRAMES] >= 40:
                        halves += pair
                        others.append((index, other))
            rows += [np.concatenate(clips[:count]).sum(0) for count in (3, 6, len(clips))]  # long calls
        tests = np.array([row for row in rows if row[FRAMES] >= 25]).reshape(-1, len(rows[0]))
        sides = np.array(halves).reshape(-1, tests.shape[1])
        raw = recogniser.probe(tests).scores(np.arange(len(tests)), np.arange(len(voiceprints)))
        similarity = recogniser.probe(sides).similarity(np.arange(len(sides)).reshape(-1, 2))
        scored, compared = np.isfinite(raw).all(1), np.isfinite(similarity)
        return (
            raw[scored],
            tests[scored, :QUALITY],
            np.full(scored.sum(), index),
            similarity[compared],
            pair_terms(sides[0::2], sides[1::2])[compared],
            np.array(others, np.intp).reshape(-1, 2)[compared],
        )

    raw, quality, tested, *pairs = (
        np.concatenate(each) for each in zip(*parallel(test, range(len(speakers))), strict=True)
    )
    owners = np.repeat(known, [len(each) for each in enrolled])
    return Trials(raw, quality, tested, voiceprints["quality"], owners, *pairs)


def upper_quantile(terms: Floats, scores: Floats, rate: float) -> np.ndarray:
    """Linear quantile regression by Newton steps on a smoothed loss; a linear program would take hours."""
    design = terms.astype(float)
    ridge = 1e-6 * np.eye(design.shape[1])
    weights = np.linalg.solve(design.T @ design / len(design) + ridge, design.T @ scores / len(design))
    weights[0] += np.quantile(scores - design @ weights, 1 - rate)
    width = 0.06 * scores.std()
    for _ in range(40):
        above = 0.5 + 0.5 * np.tanh((scores - design @ weights) / (2 * width))
        curvature = (design.T * (above * (1 - above) + rate * 0.05)) @ design / (width * len(design))
        weights += 0.6 * np.linalg.solve(curvature + ridge, design.T @ (above - rate) / len(design))
    return weights


def _fit_llr(terms: Floats, scores: Floats, is_same: np.ndarray) -> np.ndarray:
    """[2, terms]: slope and offset. Balancing the classes makes the log-odds a likelihood ratio."""
    regression = LogisticRegression(
        alpha=0.1, class_weight="balanced", fit_intercept=False, solver="newton-cholesky"
    )
    return np.asarray(
        regression.fit(np.hstack([terms * scores[:, None], terms], dtype=float), is_same).coef_.reshape(2, -1)
    )


def _impostor_shift(shared_channels: Sequence[SharedChannel], speakers: Ints, common: Floats) -> Floats:
    """What brings impostors back to the first of the ANCHOR_RATES, in the median unclean channel."""
    found = []
    for each in shared_channels:
        counts = each.test_speakers[:, None] != each.speakers
        counts &= np.isin(each.test_speakers, speakers)[:, None] & np.isin(each.speakers, speakers)
        excess = each.raw - (stream_terms(each.test_quality) * common) @ speaker_terms(each.quality).T
        terms = shift_terms(each.test_quality)[:, None] * each.shared[..., None]
        if each.shared.mean() > _LEAST_PLACE and counts.any():
            found.append(upper_quantile(terms[counts], excess[counts], ANCHOR_RATES[0]))
    return np.median(found or np.zeros((1, 2)), 0).astype(np.float32)


def fit_calibration(trials: Trials, speakers: Ints) -> Calibration:
    """From the trials among `speakers`."""
    rows, columns = np.isin(trials.test_speakers, speakers), np.isin(trials.voiceprint_speakers, speakers)
    terms = stream_terms(trials.test_quality[rows])[:, None] * speaker_terms(
        trials.voiceprint_quality[columns]
    )
    scores = trials.raw[rows][:, columns]
    is_same = trials.test_speakers[rows, None] == trials.voiceprint_speakers[columns]
    anchors = [upper_quantile(terms[~is_same], scores[~is_same], rate) for rate in ANCHOR_RATES]
    sampled = is_same | (np.random.default_rng(0).random(is_same.shape) < 0.2)
    pairs = np.isin(trials.pair_speakers, speakers).all(1)
    is_one_voice = trials.pair_speakers[pairs, 0] == trials.pair_speakers[pairs, 1]
    return Calibration(
        np.vstack([*anchors, _fit_llr(terms[sampled], scores[sampled], is_same[sampled])], dtype=np.float32),
        _fit_llr(trials.pair_terms[pairs], trials.similarity[pairs], is_one_voice).astype(np.float32),
        _impostor_shift(trials.shared_channels, speakers, anchors[0]),
    )
