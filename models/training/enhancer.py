"""Trains the enhancer on pairs: speech through a random channel, and the same speech clean."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...dsp.clips import cut_speech, gate_clip
from ...dsp.degrade import Random, at_speed
from ...dsp.gate import Gate
from ...dsp.network import Network
from ...dsp.spectrum import BANDS, NARROW
from ...dsp.types import BLOCK_FRAMES, CHUNK_FRAMES, WIDE_RATE, Floats, Ints, Mask
from ..recognisers.adapted import enhancer
from ..recognisers.gaussians import expand, fit_mixture, softmax
from .augmentation import SPEEDS, Augmenter
from .descent import Batch, Steps, fit_network, without_dead_units

GAUSSIANS = 192

_HIDDEN = (512, 384, 256)
_BATCH = 1280
_PIECE_FRAMES = (60, 400)  # streams are short, so the running mean must often be young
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


def mean_spectrum(voices: Sequence[Floats], gate: Gate) -> Floats:
    speech = [
        frames[is_speech, :BANDS]
        for frames, is_speech in (gate_clip(each, WIDE_RATE, gate) for each in voices)
    ]
    mean = np.concatenate(speech).mean(0, dtype=np.float64).astype(np.float32)
    return np.asarray(mean - mean[NARROW].mean())


def _phonetic(clean: Floats, is_speech: Mask) -> Floats:
    shape = clean[:, _PHONETIC]
    shape = (shape - shape[is_speech].mean(0)) / np.sqrt(shape[is_speech].std(0) + 1e-3)
    padded = np.pad(shape, ((2, 2), (0, 0)), "edge")
    return np.hstack([shape, padded[3:-1] - padded[1:-3], (padded[4:] + padded[:-4] - 2 * shape)[:, :5]])


def make_pairs(
    voice: Floats, augmenter: Augmenter, gate: Gate, prior: Floats, copies: int, random: Random
) -> Pairs | None:
    """One recording at each speed, through `copies` random channels each.

    All speeds share the phonetic targets of the natural one, which teaches the network to put a
    sound in the same Gaussian whatever the size of the speaker.
    """
    observed, rows, cleans = [], [], list[Floats]()
    for speed in SPEEDS:
        samples = at_speed(voice, speed)
        frames, is_speech = gate_clip(samples, WIDE_RATE, gate)
        if is_speech.sum() < 2 * CHUNK_FRAMES:
            return None
        clean = enhancer.describe(frames, frames[is_speech, :BANDS].mean(0))[:, :-1]
        if not cleans:
            phonetic = _phonetic(clean, is_speech)
        for _ in range(copies):
            heard, found = gate_clip(*augmenter.hear(samples, random, by_phone=random.random() < 0.62), gate)
            speech = np.flatnonzero(found[: len(clean)])
            for piece in np.array_split(speech, len(speech) // random.integers(*_PIECE_FRAMES) + 1):
                chunks = cut_speech(heard[piece], gate)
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
    # Any three frames of a chunk will do for training, not only those at which the steps fall.
    context = sliding_window_view(described, enhancer.CONTEXT, axis=1)[:, 1:].mT
    sample = phonetic[random.choice(rows[..., 1].ravel(), min(len(rows), 200_000))]
    background = fit_mixture(sample, GAUSSIANS, 25, 0.02) * np.float32(_SOFTNESS)

    def draw() -> Batch:
        chunk = random.integers(len(rows), size=_BATCH)
        first = random.integers(CHUNK_FRAMES - enhancer.STRIDE + 1, size=_BATCH)
        inputs = np.hstack([context[chunk, first].reshape(_BATCH, -1), setting[chunk]], dtype=np.float32)
        wanted = rows[chunk[:, None], first[:, None] + np.arange(enhancer.STRIDE)].reshape(-1, 2)
        correction = clean[wanted[:, 0]] - enhancer.middles(inputs).reshape(len(wanted), -1)
        posteriors = softmax(expand(phonetic[wanted[:, 1]]) @ background)

        def gradient(outputs: Floats) -> Floats:
            cepstral, logits = np.split(outputs.reshape(len(wanted), -1), [enhancer.DESCRIPTION], 1)
            errors = [_CEPSTRUM_WEIGHT * (cepstral - correction), softmax(logits) - posteriors]
            return np.hstack(errors).reshape(outputs.shape)

        return inputs, gradient

    width = enhancer.STRIDE * (enhancer.DESCRIPTION + GAUSSIANS)
    network = fit_network([enhancer.INPUTS, *_HIDDEN, width], draw, steps, random)
    return without_dead_units(network, np.concatenate([draw()[0] for _ in range(min(steps[1], 60))]))
