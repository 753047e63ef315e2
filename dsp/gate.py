"""The speech gate: follows the noise floor, and tells speech from silence and from loud non-speech.

Each block is judged by a small network that sees the floor, the four blocks before and the one
after. A second network then looks at each chunk of what passed, since a bark or a note can resemble
one syllable but not several. They see only ratios of powers, so level does not matter.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from .cepstrum import cepstral_basis
from .lpc import LAG_COLUMNS
from .network import Network
from .spectrum import (
    COARSE,
    COLUMNS,
    CONFIDENCE,
    FLOOR,
    GROUPS,
    LEVEL,
    NARROW,
    NARROW_BANDS,
    PITCH,
    SILENCE,
    SNR,
    VOICING,
)
from .types import BLOCK_FRAMES, Floats, Ints
from .windows import overlapping

_LEVELS = GROUPS + 1  # that spectrum, then the frame's level
_TRAITS = _LEVELS + 4  # those, then pitch, voicing and two measures of how steady the harmonics are
_CONTEXT_FRAMES = 6 * BLOCK_FRAMES
_PAST_FRAMES = _CONTEXT_FRAMES - BLOCK_FRAMES
_FLOOR_BLOCKS = 32  # the floor is the quietest of this many blocks; a power of two
_RANGE = 12.0  # in nepers of power, about 52 dB: anything further below the peak is just "quiet"
_LOG_SILENCE = np.log(SILENCE)

INPUTS = _CONTEXT_FRAMES * _TRAITS + _LEVELS
CHUNK_INPUTS = 187
_FLOOR_START = _PAST_FRAMES * _TRAITS

_IS_LEVEL = np.tile(np.arange(_TRAITS) < _LEVELS, _CONTEXT_FRAMES).astype(np.float32)
# Takes the envelope off the bands in which harmonics are resolved.
_FINE = np.sum(
    [weight * np.eye(NARROW_BANDS, 32, -at, np.float32) for at, weight in ((4, -1), (6, 2), (8, -1))], 0
)
_LAGS = (1, 2, 4, 8)  # in frames, over which a chunk's movement is measured


def _picking(from_bands: np.ndarray, columns: list[int]) -> Floats:
    """Frames times this are these sums of their narrow bands, then these columns as they are."""
    padded = np.pad(from_bands, ((0, COLUMNS - NARROW_BANDS), (0, 0)))
    return np.hstack([padded, np.eye(COLUMNS)[:, columns]], dtype=np.float32)


_BLOCK_TRAITS = np.pad(_picking(COARSE, [LEVEL, PITCH, VOICING]), ((0, 0), (0, 2)))
_BLOCK_LEVELS = np.tile(np.eye(_TRAITS, _LEVELS, dtype=np.float32), (BLOCK_FRAMES, 1)) / BLOCK_FRAMES
_CHUNK_TRAITS = _picking(cepstral_basis(NARROW_BANDS, 11)[:, 1:], [PITCH, VOICING, SNR, CONFIDENCE, LEVEL])


@dataclass(frozen=True)
class Gate:
    """Both give log-odds of speech."""

    blocks: Network  # takes `observe`
    chunks: Network  # takes `observe_chunks`
    keeps_lags: bool = False  # whether the frames that it judges also carry their autocorrelations

    @property
    def columns(self) -> int:
        return COLUMNS + LAG_COLUMNS * self.keeps_lags

    def to_arrays(self) -> dict[str, Floats]:
        return self.blocks.to_arrays("blocks") | self.chunks.to_arrays("chunks")

    @classmethod
    def from_arrays(cls, arrays: dict[str, Floats]) -> Self:
        return cls(Network.from_arrays(arrays, "blocks"), Network.from_arrays(arrays, "chunks"))


def initial_memory() -> Floats:
    """What the gate remembers of a stream: silence before it began, and no floor yet."""
    traits = np.zeros((_PAST_FRAMES, _TRAITS), np.float32)
    traits[:, :_LEVELS] = _LOG_SILENCE
    return np.concatenate([traits.ravel(), np.full((_FLOOR_BLOCKS - 1) * _LEVELS, np.inf, np.float32)])


def _harmonics(frames: Floats) -> Floats:
    """[streams, frames, COLUMNS] to each frame's fine structure, at most 1 long."""
    fine: Floats = frames.reshape(-1, frames.shape[2])[:, NARROW] @ _FINE
    fine *= (1 / np.sqrt(np.einsum("ij,ij->i", fine, fine) + 1))[:, None]
    return fine.reshape(*frames.shape[:2], fine.shape[1])


def _traits(frames: Floats) -> Floats:
    """[streams, 1 block + frames, COLUMNS] to [streams, frames, _TRAITS]."""
    fine, new = _harmonics(frames), slice(BLOCK_FRAMES, None)
    traits: Floats = frames[:, new, :COLUMNS] @ _BLOCK_TRAITS
    # A note or a tone holds its harmonics still; a voice does not.
    traits[..., -2] = np.vecdot(fine[:, new], fine[:, BLOCK_FRAMES - 2 : -2])
    traits[..., -1] = np.vecdot(fine[:, new], fine[:, :-BLOCK_FRAMES])
    return traits


def _sliding_minimum(levels: Floats) -> Floats:
    """Along axis 1, over _FLOOR_BLOCKS, by doubling the span. With that axis first, each pass is one loop."""
    span, levels = 1, levels.swapaxes(0, 1).copy()
    while span < _FLOOR_BLOCKS:
        levels = np.minimum(levels[span:], levels[:-span])
        span *= 2
    return levels.swapaxes(0, 1)


def observe(frames: Floats, memory: Floats) -> tuple[Floats, Floats]:
    """Give the network's inputs [streams × blocks, INPUTS] and the next memory, and fill in SNR and FLOOR.

    `frames` is [streams, (1 + blocks) × BLOCK_FRAMES, COLUMNS], of which the first block was seen
    last time. The inputs judge all blocks but the last, which is the look ahead.
    """
    streams = len(frames)
    new = _traits(frames)
    traits = np.concatenate([memory[:, :_FLOOR_START], new.reshape(streams, -1)], 1)
    block_levels = (new.reshape(-1, BLOCK_FRAMES * _TRAITS) @ _BLOCK_LEVELS).reshape(streams, -1, _LEVELS)
    levels = np.concatenate([memory[:, _FLOOR_START:].reshape(streams, -1, _LEVELS), block_levels], 1)
    floor = _sliding_minimum(levels)
    judged = frames[:, :-BLOCK_FRAMES]
    judged[..., FLOOR] = floor[..., :-1].repeat(BLOCK_FRAMES, 1)
    judged[..., SNR] = np.clip(judged[..., LEVEL] - floor[..., -1].repeat(BLOCK_FRAMES, 1), 0, _RANGE)

    context = overlapping(traits, _CONTEXT_FRAMES * _TRAITS, BLOCK_FRAMES * _TRAITS)
    peak = context[..., GROUPS::_TRAITS].max(2, keepdims=True)
    inputs = np.concatenate([context - peak * _IS_LEVEL, floor - peak], 2)
    inputs.clip(-_RANGE, np.inf, out=inputs)
    remembered = [traits[:, -_FLOOR_START:], levels[:, 1 - _FLOOR_BLOCKS :].reshape(streams, -1)]
    return inputs.reshape(-1, INPUTS), np.concatenate(remembered, 1)


@cache
def _lagged(frames: int) -> tuple[Ints, Floats]:
    """For each lag and frame: where its pair lies in [frames × frames], and the row that subtracts them."""
    later = np.tile(np.arange(frames), len(_LAGS))
    earlier = np.maximum(later - np.repeat(_LAGS, frames), 0)
    each = np.eye(frames, dtype=np.float32)
    return later * frames + earlier, each[later] - each[earlier]


def observe_chunks(frames: Floats, weights: Floats) -> Floats:
    """[chunks, frames, COLUMNS] to [chunks, CHUNK_INPUTS]: how a few traits are spread, and how they move.

    `weights` is [chunks, 1, frames], and each chunk's sum to 1.
    """
    chunks, length, _ = frames.shape
    traits = frames[..., :COLUMNS] @ _CHUNK_TRAITS
    mean = weights @ traits
    traits -= mean
    sizes = np.abs(traits)
    seen = [mean[..., :-1], weights @ sizes, weights @ np.sqrt(sizes * sizes[..., -1:])]
    seen.append((traits[..., -5:].mT * weights) @ traits)

    (pairs, differences), fine = _lagged(length), _harmonics(frames)
    steadiness = (fine @ fine.mT.copy()).reshape(chunks, length * length).take(pairs, 1)
    held = np.square(steadiness.clip(0, 1))
    moves = np.sqrt(np.abs(differences @ traits))
    by_lag = (chunks, len(_LAGS), length)
    averages = [(weights[:, None] @ moves.reshape(*by_lag, traits.shape[2]))[:, :, 0]]
    averages += [each.reshape(by_lag) @ weights.mT for each in (steadiness, held * held * held)]
    seen.append(np.concatenate(averages, 2))
    return np.concatenate([each.reshape(chunks, each.shape[1] * each.shape[2]) for each in seen], 1)
