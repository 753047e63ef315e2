"""Finds what a new call costs on this machine, with this model and this bank, before any has come."""

import time

import soundfile

from ..dsp.audio.pcm import AudioFormat
from ..dsp.degrade import telephone
from ..dsp.types import NARROW_RATE
from ..models.parallel import CORES
from ..models.scoring.neural_model import VOICES
from ..models.streaming.engine import Engine
from ..models.streaming.session import Session
from .load import Load

_OPENING_S = 4
_CALLS, _CALLS_WITH_NETWORK = 16, 2  # enough to show what a batch saves, and to be over at once
_LIVE_FACTOR = 1.3  # a live call also has its feed, its claim and its messages. Set by the load benchmarks


def rehearse(engine: Engine) -> Load:
    scorer, source = engine.scorer, AudioFormat("mulaw", NARROW_RATE)
    samples, rate = soundfile.read(VOICES / "rms-call.opus", dtype="float32", frames=48_000 * _OPENING_S)
    audio, embedder = (
        source.encode(telephone(samples, rate)[: _OPENING_S * NARROW_RATE]),
        scorer.model.embedder,
    )

    def play(calls: int) -> float:
        sessions = [Session(("rehearsal", "call"), scorer, lambda _: None) for _ in range(calls)]
        for each in sessions:
            each.inbox.write(source, audio)
        began = time.process_time()
        Engine(scorer).advance(sessions)
        return (time.process_time() - began) / calls / _OPENING_S

    # The least of a few, since the first loads what is needed, and other programs disturb any of them.
    if embedder:
        return Load(min(play(1), play(_CALLS_WITH_NETWORK)) / CORES)
    return Load(_LIVE_FACTOR * min(play(1), *(play(_CALLS) for _ in range(2))))
