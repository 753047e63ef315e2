"""The engine alone: from bytes to encoded decisions, with a claim on every stream."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from speakerd.config.messages import Claim, Message, to_json
from speakerd.dsp.degrade import telephone
from speakerd.dsp.types import BLOCK_FRAMES, FRAMES_PER_SECOND, WIDE_RATE
from speakerd.models.scoring.queries import whole_query
from speakerd.models.streaming.engine import Engine
from speakerd.models.streaming.inbox import End
from speakerd.models.streaming.session import Session
from speakerd.models.training.corpus import read_audio

from .baselines import kaldi_features
from .material import MULAW, Material, on_core, report

_BLOCK_BYTES = BLOCK_FRAMES * 160
_STREAMS = 1000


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
    material = replace(material, call_s=60)
    with on_core(0):
        cases = [
            ("adapted", 100, _STREAMS),
            ("adapted", 100, 100),
            ("adapted", 10_000, _STREAMS),
            ("adapted", 100, 1),
        ]
        for recogniser, speakers, streams in (
            *cases,
            ("multicondition", 30, 100),
            ("sphericity", 30, 100),
        ):
            engine = material.engine(speakers, recogniser)
            cost = min(play(material, engine, streams) for _ in range(3 if streams < 1000 else 1))
            report(f"{recogniser}, {speakers} speakers, {streams} streams", f"{cost:.1f} µs a frame")
        report("kaldi-native-fbank's online MFCC alone", f"{kaldi_features(material) * 1e6:.1f} µs a frame")
        report("true speakers whom the search of 10,000 loses", _lost_by_search(material))
        report("memory a call", "{:.0f} KB, and {:.0f} KB at the peak".format(*_kilobytes_a_call(material)))
