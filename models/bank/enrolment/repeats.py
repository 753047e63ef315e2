"""Finds audio that is a copy of earlier audio, since hearing it again tells nothing new about a voice.

Saying the same words again is not a copy: no two utterances agree in the fine movement of their spectra.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....dsp.spectrum import LEVEL
from ....dsp.types import CHUNK_FRAMES, Floats, Mask

_BANDS = slice(8, 52)  # those that a telephone line keeps
_DEPTH = 3.0  # in nepers under the speech's level. What is fainter may be noise, which a copy need not share
_SPAN_CHUNKS = 4  # are compared at once, where a recording has so many
# The correlation that shows a copy, with so many frames of speech in a span. One word can be said twice much
# alike, and a copy correlates less when its frames fall differently. Chosen by hand.
_SPEECH_FRAMES, _CORRELATIONS = (25, 75), (0.94, 0.76)


def _movement(frames: Floats, is_speech: Mask) -> Floats:
    """[frames, bands]: how the spectrum's ripples change, which neither level nor channel alters."""
    floor = np.median(frames[is_speech, LEVEL]) - _DEPTH if is_speech.any() else 0
    ripples = np.logaddexp(frames[:, _BANDS], np.float32(floor))
    ripples = np.pad(ripples[:, 2:] - ripples[:, :-2], ((2, 2), (0, 0)), "edge")
    return np.asarray(ripples[4:] + ripples[3:-1] - ripples[1:-3] - ripples[:-4])


def _is_copy(movement: Floats, start: int, is_speech: Mask) -> Mask:
    """For each frame of the recording that begins at `start`, and with which `movement` ends."""
    if not (chunks := len(is_speech) // CHUNK_FRAMES):
        return np.zeros_like(is_speech)
    span, places = min(chunks, _SPAN_CHUNKS), len(movement) - CHUNK_FRAMES + 1
    starts = start + CHUNK_FRAMES * np.arange(chunks)
    of_chunks: Any = sum(
        movement[starts + lag] @ movement[lag : lag + places].T for lag in range(CHUNK_FRAMES)
    )
    starts, places = starts[: chunks - span + 1], len(movement) - span * CHUNK_FRAMES + 1
    products = sum(of_chunks[at : at + len(starts), at * CHUNK_FRAMES :][:, :places] for at in range(span))
    window = np.ones(span * CHUNK_FRAMES, np.float32)
    norms = np.sqrt(np.convolve(np.vecdot(movement, movement), window, "valid") + 1)
    is_earlier = np.arange(places) <= starts[:, None] - len(window)
    correlations = (products / norms * is_earlier).max(1) / norms[starts]
    needed = np.interp(np.convolve(is_speech, window, "valid")[starts - start], _SPEECH_FRAMES, _CORRELATIONS)
    is_copy = np.convolve(correlations > needed, np.ones(span)) > 0
    return np.asarray(is_copy[np.minimum(np.arange(len(is_speech)) // CHUNK_FRAMES, chunks - 1)])


def new_frames(recordings: Sequence[tuple[Floats, Mask]], known: int) -> list[Mask]:
    """For each recording after the first `known`, which frames copy nothing before them.

    Each is given as its frames, and which of those are speech.
    """
    movement = np.concatenate([_movement(*each) for each in recordings])
    ends = np.cumsum([len(frames) for frames, _ in recordings]).tolist()
    return [
        ~_is_copy(movement[:end], end - len(is_speech), is_speech)
        for end, (_, is_speech) in zip(ends[known:], recordings[known:], strict=True)
    ]
