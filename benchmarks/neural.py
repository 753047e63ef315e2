"""What the neural model costs, on calls of a minute."""

import time
from dataclasses import replace

import numpy as np

from speakerd.dsp.audio.files import Recording
from speakerd.dsp.clips import speech_blocks
from speakerd.dsp.types import FRAMES_PER_SECOND

from .calls import place_calls
from .engine import play
from .material import Material, on_core, report
from .wires import MQTT_100_MS

_PIECE_BLOCKS = 100


def run(material: Material) -> None:
    if not material.neural_model:
        report("the neural model", "not measured; set SPEAKERD_NEURAL_MODEL")
        return
    material = replace(material, call_s=60)
    with on_core(0):
        engine, calls = material.engine(100, "fused"), len(material.calls)
        embedder, gate = engine.scorer.model.embedder, engine.scorer.recogniser.gate
        assert embedder
        speech = [speech_blocks(material.recording(at), gate)[0] for at in range(calls)]
        began = time.process_time()
        for blocks in speech:
            for piece in np.array_split(blocks, len(blocks) // _PIECE_BLOCKS + 1):
                embedder.embed([Recording(piece.ravel(), 8000)])
        alone_ms, before_s = 1000 * (time.process_time() - began) / calls, embedder.busy_s
        fused_ms = play(material, engine, 5 * calls) * material.call_s * FRAMES_PER_SECOND / 1000
        network_ms = 1000 * (embedder.busy_s - before_s) / (5 * calls)
    report("the network alone, on all the speech of a call", f"{alone_ms:.0f} ms")
    report(
        "adapted with the network, for a call",
        f"{fused_ms:.0f} ms ({fused_ms / alone_ms:.0%}), {network_ms:.0f} ms of it the network",
    )
    few = place_calls(replace(material, call_s=20), 10, recogniser="fused")
    report("10 calls of 20 s", f"{few}, {few.megabytes:.0f} MB")
    for count in (300, 400):
        outcome = place_calls(material, count, recogniser="fused", wire=MQTT_100_MS, ramp_s=59)
        report(f"{count} calls of 60 s, begun over a minute", str(outcome))
