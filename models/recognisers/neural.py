"""A neural speaker model, run through sherpa-onnx, and the embeddings that it gives."""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np
import soxr
lazy import sherpa_onnx

from ...config.errors import SpeakerdError
from ...dsp.audio.files import Recording
from ...dsp.clips import speech_blocks
from ...dsp.degrade import telephone
from ...dsp.gate import Gate
from ...dsp.types import FRAMES_PER_SECOND, NARROW_RATE, WIDE_RATE, Floats, Ints, Mask
from ..parallel import CORES
from .adapted.supervector import unit
from .interface import subset

_LEAST_S = 0.25  # less is too short for the network's convolutions
_PIECE_BLOCKS = 100  # an enrolment is embedded 10 s at a time, which bounds the network's memory
# The share of the bank's mean embedding that is taken off, in a large bank, and the size of bank that gets
# half of that. Chosen by hand on the dev speakers.
_MOST_CENTRING, _HALF_CENTRED = 0.85, 8


@contextlib.contextmanager
def _without_native_logs() -> Iterator[None]:
    """sherpa-onnx explains a bad file at length on standard error, and we say it in one line."""
    saved, null = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(null, 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(null)


class Embedder:
    """An embedding's length is its frames of speech, so that those of consecutive pieces add up."""

    def __init__(self, file: Path) -> None:
        try:
            with _without_native_logs():
                config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(file), num_threads=1)
                self._extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)
        except (RuntimeError, ValueError) as error:
            raise SpeakerdError(f"{file} is not a speaker model that sherpa-onnx can load") from error
        self.dimensions = int(self._extractor.dim)
        self.busy_s = 0.0  # processor time, on all threads
        self._lock = threading.Lock()
        self._jobs: deque[tuple[float, Future[Floats]]] = deque()  # with when each was submitted

    def embed(self, recordings: Sequence[Recording]) -> Floats:
        """Of these joined. Zeros if that is too short, or if the network makes nothing of it."""
        began, nothing = time.thread_time(), np.zeros(self.dimensions, np.float32)
        samples = np.concatenate(
            [nothing[:0], *(soxr.resample(each.samples, each.rate, WIDE_RATE) for each in recordings)]
        )
        if len(samples) < _LEAST_S * WIDE_RATE:
            return nothing
        stream = self._extractor.create_stream()
        # At one level, because the network's features have a floor that quiet audio would meet.
        stream.accept_waveform(WIDE_RATE, samples * (0.5 / (np.abs(samples).max() + 1e-20)))
        stream.input_finished()
        vector = np.array(self._extractor.compute(stream), np.float32)
        with self._lock:
            self.busy_s += time.thread_time() - began
        frames = np.float32(len(samples) / WIDE_RATE * FRAMES_PER_SECOND)
        return unit(vector) * frames if np.isfinite(vector).all() else nothing

    @cached_property
    def _workers(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(CORES, "network")

    def submit(self, recordings: Sequence[Recording]) -> Future[Floats]:
        """`embed`, on another thread. Jobs start in the order given."""
        with self._lock:
            self._drop_done()
            self._jobs.append((time.monotonic(), job := self._workers.submit(self.embed, recordings)))
        return job

    def _drop_done(self) -> None:
        while self._jobs and self._jobs[0][1].done():
            self._jobs.popleft()

    @property
    def wait_s(self) -> float:
        """How long the oldest unfinished job has waited."""
        with self._lock:
            self._drop_done()
            return time.monotonic() - self._jobs[0][0] if self._jobs else 0

    def _pooled(self, clips: Sequence[Recording], gate: Gate) -> Floats:
        total = np.zeros(self.dimensions, np.float32)
        for rate in sorted({each.rate for each in clips}):
            blocks = np.concatenate([speech_blocks(each, gate)[0] for each in clips if each.rate == rate])
            for piece in np.array_split(blocks, len(blocks) // _PIECE_BLOCKS + 1):
                total += self.embed([Recording(piece.ravel(), rate)])
        return unit(total)

    def enrol(self, clips: Sequence[Recording], gate: Gate, *, is_wide: bool) -> Floats:
        """[2, dimensions]: for speech by telephone, from a telephone copy, and for wideband speech."""
        wide = [each for each in clips if each.rate != NARROW_RATE]
        if not (is_wide and wide):
            return np.stack([self._pooled(clips, gate)] * 2)
        copies = [Recording(telephone(each.samples, each.rate), NARROW_RATE) for each in wide]
        narrow = [each for each in clips if each.rate == NARROW_RATE]
        return np.stack([self._pooled(narrow + copies, gate), self._pooled(wide, gate)])


def cosines(embeddings: Floats, is_wide: Mask, enrolled: Floats, columns: Ints, is_reference: Mask) -> Floats:
    """[rows, columns]. `enrolled` is [speakers, 2, dimensions], and `is_reference` marks some of the columns.

    What the reference speakers have in common is their site and not a voice, so it is left out of the
    comparison. The result is put back on the scale of plain cosines, for which the calibration is fitted.
    """
    found, speakers = np.empty((len(embeddings), len(columns)), np.float32), subset(enrolled, columns)
    others = max(int(is_reference.sum()) - 1, 0)
    share = _MOST_CENTRING * others / (others + _HALF_CENTRED)
    for band in np.unique(is_wide).tolist():
        rows, vectors = is_wide == band, speakers[:, int(band)]
        mean = vectors[is_reference].sum(0) / (others + 1)
        common = share * (2 - share) * float(mean @ mean)
        centred = unit(unit(embeddings[rows]) - share * mean) @ unit(vectors - share * mean).T
        found[rows] = common + (1 - common) * centred
    return found
