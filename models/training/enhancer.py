"""Trains the enhancer on pairs: speech in a random scene, and the same speech clean."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...dsp.chunks import Chunks
from ...dsp.degrade import Random
from ...dsp.frontend import gated_frames, whole_clip
from ...dsp.gate import Gate
from ...dsp.network import Network
from ...dsp.spectrum import BANDS, NARROW
from ...dsp.types import BLOCK_FRAMES, CHUNK_FRAMES, WIDE_RATE, Floats, Ints, Mask
from .. import enhancer
from ..gaussians import expand, fit_mixture, softmax
from .descent import Batch, Steps, fit_network
from .scenes import SPEEDS, Scenes, at_speed

GAUSSIANS = 160

_HIDDEN = (256, 256, 192)
_PIECE_FRAMES = (100, 500)  # streams are short, so the running mean must often be young
_SOFTNESS = 0.7  # of the background model's posteriors, as targets
_CEPSTRUM_WEIGHT = 0.8  # the gradient of the squared error, against that of the cross entropy
# The broad shape of the spectrum, and voicing: what is said, rather than who says it.
_PHONETIC = [*range(11), enhancer.HIGH.start, enhancer.HIGH.start + 1, enhancer.SOURCE.start + 1]


@dataclass(frozen=True)
class Pairs:
    """Chunks as heard, with the row of `clean` and of `phonetic` that each of their frames should give."""

    described: np.ndarray  # [chunks, frames, DESCRIPTION + 1], in half precision
    setting: Floats
    rows: Ints  # [chunks, CHUNK_FRAMES, 2]
    clean: Floats  # [frames, DESCRIPTION]
    phonetic: Floats  # [frames, dims]: what the background model sees


def _clean_frames(samples: Floats, gate: Gate) -> tuple[Floats, Mask]:
    frames, is_speech = gated_frames(*whole_clip(samples, WIDE_RATE), gate)
    return frames[0], is_speech[0]


def mean_spectrum(voices: Sequence[Floats], gate: Gate) -> Floats:
    speech = [
        frames[is_speech, :BANDS] for frames, is_speech in (_clean_frames(each, gate) for each in voices)
    ]
    mean = np.concatenate(speech).mean(0, dtype=np.float64).astype(np.float32)
    return np.asarray(mean - mean[NARROW].mean())


def _phonetic(clean: Floats, is_speech: Mask) -> Floats:
    shape = clean[:, _PHONETIC]
    shape = (shape - shape[is_speech].mean(0)) / np.sqrt(shape[is_speech].std(0) + 1e-3)
    padded = np.pad(shape, ((2, 2), (0, 0)), "edge")
    return np.hstack([shape, padded[3:-1] - padded[1:-3], (padded[4:] + padded[:-4] - 2 * shape)[:, :5]])


def make_pairs(
    voice: Floats, scenes: Scenes, gate: Gate, prior: Floats, copies: int, random: Random
) -> Pairs | None:
    """One recording at each speed, in `copies` scenes each.

    All speeds share the phonetic targets of the natural one, which teaches the network to put a
    sound in the same Gaussian whatever the size of the speaker.
    """
    observed, rows, cleans = [], [], list[Floats]()
    for speed in SPEEDS:
        samples = at_speed(voice, speed)
        frames, is_speech = _clean_frames(samples, gate)
        if is_speech.sum() < 2 * CHUNK_FRAMES:
            return None
        clean = enhancer.describe(frames, frames[is_speech, :BANDS].mean(0))[:, :-1]
        if not cleans:
            phonetic = _phonetic(clean, is_speech)
        for _ in range(copies):
            heard, found = gated_frames(
                *whole_clip(*scenes.hear(samples, random, by_phone=random.random() < 0.62)), gate
            )
            speech = np.flatnonzero(found[0, : len(clean)])
            for piece in np.array_split(speech, len(speech) // random.integers(*_PIECE_FRAMES) + 1):
                chunks = Chunks.of_speech(heard[0, piece], gate)
                whole = np.flatnonzero(chunks.weights.all(1))
                observed.append([array[whole] for array in enhancer.observe(chunks, prior)])
                at = piece[whole[:, None] * CHUNK_FRAMES + np.arange(CHUNK_FRAMES)]
                natural = np.rint((at - BLOCK_FRAMES) * speed + BLOCK_FRAMES).astype(np.intp)
                rows.append(np.stack([at + sum(map(len, cleans)), natural.clip(0, len(phonetic) - 1)], 2))
        cleans.append(clean)
    described, setting = (np.concatenate(arrays) for arrays in zip(*observed, strict=True))
    return Pairs(
        described.astype(np.float16), setting, np.concatenate(rows), np.concatenate(cleans), phonetic
    )


def fit_enhancer(pairs: Sequence[Pairs], steps: Steps, random: Random) -> Network:
    offsets = np.cumsum([(0, 0)] + [(len(each.clean), len(each.phonetic)) for each in pairs[:-1]], 0)
    rows = np.concatenate([each.rows + offset for each, offset in zip(pairs, offsets, strict=True)])
    described, setting, clean, phonetic = (
        np.concatenate([getattr(each, name) for each in pairs])
        for name in ("described", "setting", "clean", "phonetic")
    )
    context = enhancer.windows(described)[:, 1:-1]
    sample = phonetic[random.choice(rows[..., 1].ravel(), min(len(rows), 200_000))]
    background = fit_mixture(sample, GAUSSIANS, 25, 0.02) * np.float32(_SOFTNESS)

    def draw() -> Batch:
        chunk, frame = random.integers(len(rows), size=2048), random.integers(CHUNK_FRAMES, size=2048)
        inputs = np.hstack([context[chunk, frame], setting[chunk]], dtype=np.float32)
        correction = clean[rows[chunk, frame, 0]] - inputs[:, enhancer.MIDDLE]
        posteriors = softmax(expand(phonetic[rows[chunk, frame, 1]]) @ background)

        def gradient(outputs: Floats) -> Floats:
            cepstral, logits = outputs[:, :-GAUSSIANS], outputs[:, -GAUSSIANS:]
            return np.hstack([_CEPSTRUM_WEIGHT * (cepstral - correction), softmax(logits) - posteriors])

        return inputs, gradient

    return fit_network([enhancer.INPUTS, *_HIDDEN, enhancer.DESCRIPTION + GAUSSIANS], draw, steps, random)
