"""Trains the speech gate on augmented speech, against recorded and synthetic non-speech."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from ...dsp import degrade
from ...dsp.chunks import gate_inputs
from ...dsp.clips import clip_blocks, speech_chunks
from ...dsp.degrade import Random, at_speed
from ...dsp.frames import analyse
from ...dsp.gate import CHUNK_INPUTS, Gate
from ...dsp.network import Network
from ...dsp.types import BLOCK_FRAMES, WIDE_RATE, Floats, Mask
from . import sounds
from .augmentation import Augmenter
from .corpus import Corpus
from .descent import Batch, Steps, fit_network, for_raw_inputs

_CLIP_SAMPLES = 4 * WIDE_RATE

type Examples = tuple[Floats, Mask]  # a network's inputs, and which of its outputs should say speech


def _speech(corpus: Corpus, augmenter: Augmenter, random: Random) -> tuple[Floats, Mask]:
    """A noisy clip, and which of its frames held speech before the noise was added."""
    # Voices with long pauses would teach little, so the longer recordings are drawn more often.
    voice = max((corpus.speakers[at][0] for at in random.integers(len(corpus.speakers), size=2)), key=len)
    clean = at_speed(degrade.looped(voice, _CLIP_SAMPLES, random), random.uniform(0.88, 1.12))
    if random.random() < 0.3:
        clean[: random.integers(2 * WIDE_RATE)] = 0
    powers = degrade.frame_powers(clean, WIDE_RATE)
    threshold = max(
        np.percentile(powers, 95) * 1e-3, np.percentile(degrade.frame_powers(voice, WIDE_RATE), 5) * 4
    )
    heard = augmenter.reverberate(clean, random) if random.random() < 0.3 else clean
    if random.random() < 0.7:
        noisy = degrade.add_noise(
            heard, WIDE_RATE, augmenter.noise(len(heard), random), random.uniform(2, 25)
        )
        # Speech that is drowned says nothing of its speaker.
        threshold = max(
            threshold, 0.15 * (noisy - heard).var() * clean.var() / np.maximum(heard.var(), 1e-20)
        )
        heard = noisy
    return heard, powers > threshold


def _non_speech(augmenter: Augmenter, random: Random) -> tuple[Floats, Mask]:
    makers = (augmenter.noise, augmenter.recorded, augmenter.recorded, sounds.music) * 2 + (
        sounds.tones,
        sounds.hum,
        sounds.clicks,
    )
    sound = makers[random.integers(len(makers))](_CLIP_SAMPLES, random)
    if random.random() < 0.3:
        sound = augmenter.reverberate(sound, random)
    if random.random() < 0.3:
        sound[: random.integers(2 * WIDE_RATE)] = 0
    if random.random() < 0.5:
        sound = degrade.add_noise(
            sound, WIDE_RATE, augmenter.noise(len(sound), random), random.uniform(5, 50)
        )
    return sound, np.zeros(0, bool)


def block_examples(corpus: Corpus, augmenter: Augmenter, random: Random) -> Examples:
    sound, is_speech = (
        _speech(corpus, augmenter, random) if random.random() < 0.6 else _non_speech(augmenter, random)
    )
    _, observed, _ = analyse(
        [clip_blocks(*augmenter.transmit(sound, random, by_phone=random.random() < 0.6))]
    )
    padding = len(observed) * BLOCK_FRAMES - BLOCK_FRAMES - len(is_speech)
    return observed, np.pad(is_speech, (BLOCK_FRAMES, padding)).reshape(-1, BLOCK_FRAMES)


def chunk_examples(corpus: Corpus, augmenter: Augmenter, blocks: Network, random: Random) -> Examples:
    """From what the first network lets through. Little of the non-speech does, so it is drawn more often."""
    is_speech = random.random() < 0.2
    sound, _ = _speech(corpus, augmenter, random) if is_speech else _non_speech(augmenter, random)
    pass_all = Network([(np.zeros((CHUNK_INPUTS, 1), np.float32), np.zeros(1, np.float32))])
    chunks = speech_chunks(
        *augmenter.transmit(sound, random, by_phone=random.random() < 0.6), Gate(blocks, pass_all)
    )
    inputs = gate_inputs(chunks.frames, chunks.weights.sum(1, keepdims=True))
    return inputs, np.full((len(inputs), 1), is_speech)


def fit_judge(examples: Sequence[Examples], hidden: Sequence[int], steps: Steps, random: Random) -> Network:
    observed, is_speech = (np.concatenate(arrays) for arrays in zip(*examples, strict=True))
    mean, spread = observed[::5].mean(0), observed[::5].std(0) + 1e-3

    def draw() -> Batch:
        rows = random.integers(len(observed), size=1024)
        return (observed[rows] - mean) / spread, lambda odds: expit(odds) - is_speech[rows]

    return for_raw_inputs(
        fit_network([len(mean), *hidden, is_speech.shape[1]], draw, steps, random), mean, spread
    )
