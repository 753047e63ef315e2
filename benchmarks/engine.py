"""The engine alone: from bytes to encoded decisions, with a claim on every stream."""

import time
import tracemalloc
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from speakerd.config.messages import Claim, Message, to_json
from speakerd.dsp.degrade import telephone
from speakerd.dsp.types import BLOCK_FRAMES, CHUNK_FRAMES, FRAMES_PER_SECOND, WIDE_RATE
from speakerd.models.recognisers.adapted.enhancer import STEPS
from speakerd.models.recognisers.adapted.recogniser import Adapted
from speakerd.models.recognisers.adapted.statistics import NARROW_DIMS, WIDE_DIMS
from speakerd.models.scoring.queries import whole_query
from speakerd.models.streaming.engine import Engine
from speakerd.models.streaming.inbox import End
from speakerd.models.streaming.session import Session
from speakerd.models.training.corpus import read_audio

from .material import MULAW, Material, on_core, report

_BLOCK_BYTES = BLOCK_FRAMES * 160
_STREAMS = 256


def _encode(message: Message) -> None:
    to_json(message)


def play(
    material: Material,
    engine: Engine,
    streams: int,
    midway: Callable[[], Any] = lambda: None,
) -> float:
    """Microseconds a frame, with 100 ms of each stream a tick."""
    calls = [material.calls[at % len(material.calls)] for at in range(streams)]
    sessions = [Session(("bench", str(at)), engine.scorer, _encode) for at in range(streams)]
    # Rotated, so that streams of one caller do not move in step.
    audio = [
        data[(turn := at * 7 % 100 * _BLOCK_BYTES) :] + data[:turn] for at, (_, data) in enumerate(calls)
    ]
    began = time.process_time()
    for session, (name, _) in zip(sessions, calls, strict=True):
        session.inbox.put(Claim(name))
    for start in range(0, len(audio[0]), _BLOCK_BYTES):
        for session, data in zip(sessions, audio, strict=True):
            session.inbox.write(MULAW, data[start : start + _BLOCK_BYTES])
        engine.advance(sessions, patient=True)
        midway()
    for session in sessions:
        session.inbox.put(End("end"))
    engine.advance(sessions)
    return (time.process_time() - began) / streams / material.call_s / FRAMES_PER_SECOND * 1e6


def _gflops() -> float:
    left, right, times = np.ones((2048, 512), np.float32), np.ones((512, 512), np.float32), []
    for _ in range(30):
        began = time.perf_counter()
        left @ right
        times.append(time.perf_counter() - began)
    return 2 * left.size * 512 / min(times) / 1e9


def _flops_a_frame(material: Material) -> float:
    """Of the matrix products, for the chunks and rows that these calls really give."""
    engine = material.engine(100)
    adapted = engine.scorer.recogniser
    assert isinstance(adapted, Adapted)
    counts, statistics, probe = {"chunks": 0, "rows": 0}, adapted.statistics, adapted.probe

    def counting(name: str, method: Callable[[Any], Any], size: Callable[[Any], int]) -> Callable[[Any], Any]:
        def counted(batch: Any) -> Any:
            counts[name] += size(batch)
            return method(batch)

        return counted

    vars(adapted).update(
        statistics=counting("chunks", statistics, lambda c: len(c.weights)),
        probe=counting("rows", probe, len),
    )
    play(material, engine, streams := len(material.calls))
    space, gaussians = adapted.narrow, len(adapted.narrow.whitening)
    networks = (adapted.gate.blocks, adapted.gate.chunks, adapted.extractor.network)
    blocks, chunks, enhancer = (sum(weights.size for weights, _ in each.layers) for each in networks)
    frame = 161 * 73 + 80 * 64 + blocks / BLOCK_FRAMES
    moments = gaussians * (1 + WIDE_DIMS + NARROW_DIMS) + 2 * NARROW_DIMS**2
    chunk = chunks + STEPS * enhancer + CHUNK_FRAMES * moments
    row = space.whitening.size + space.nuisance.size + space.cohort_axes.size + 100 * space.centre.size
    return 2 * (
        frame
        + (counts["chunks"] * chunk + counts["rows"] * row) / streams / material.call_s / FRAMES_PER_SECOND
    )


def _kilobytes_a_call(material: Material) -> tuple[float, float]:
    engine = material.engine(100)
    play(material, engine, 2)
    tracemalloc.start()
    sizes: list[int] = []
    play(material, engine, 100, lambda: sizes.append(tracemalloc.get_traced_memory()[0]))
    tracemalloc.stop()
    kilobytes = (np.array(sizes) / 100 - len(material.calls[0][1])) / 1000  # less the audio that `play` holds
    return float(kilobytes[50:].mean()), float(kilobytes.max())


def _lost_by_search(material: Material) -> str:
    """Of the calls whose speaker scores highest when everyone is scored, those that the search loses."""
    scorer, lost = material.engine(10_000).scorer, []
    for caller in material.callers:
        for samples, seconds in product(read_audio(caller, "test"), (3, 10)):
            heard = scorer.recogniser.hear(telephone(samples[: seconds * WIDE_RATE], WIDE_RATE), MULAW.rate)
            queries = [
                whole_query(heard, scorer.candidates("bench"), wants_everyone=each) for each in (True, False)
            ]
            exact, searched = scorer.score(queries)
            if exact.candidates.speakers[exact.scores.llr.argmax()] == caller.name:
                lost.append(caller.name not in searched.candidates.index)
    return f"{sum(lost)} of {len(lost)}"


def run(material: Material) -> None:
    with on_core(0):
        cases = [
            ("adapted", 100, _STREAMS),
            ("adapted", 100, 1000),
            ("adapted", 10_000, _STREAMS),
            ("adapted", 100, 1),
        ]
        for recogniser, speakers, streams in (
            *cases,
            ("multicondition", 30, _STREAMS),
            ("sphericity", 30, _STREAMS),
        ):
            engine = material.engine(speakers, recogniser)
            cost = min(play(material, engine, streams) for _ in range(4 if streams < 1000 else 2))
            report(f"{recogniser}, {speakers} speakers, {streams} streams", f"{cost:.1f} µs a frame")
        rate, flops = _gflops(), _flops_a_frame(material)
        report(
            f"the limit: {flops / 1e3:.0f} kFLOP a frame at {rate:.0f} GFLOP/s",
            f"{flops / rate / 1e3:.1f} µs a frame",
        )
        report("memory a call", "{:.0f} KB, and {:.0f} KB at the peak".format(*_kilobytes_a_call(material)))
