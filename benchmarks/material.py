"""The speech and the banks that the benchmarks share."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from speakerd.config.settings import Settings
from speakerd.dsp import degrade
from speakerd.dsp.audio.files import Recording, read_recording
from speakerd.dsp.audio.pcm import AudioFormat
from speakerd.library.bank import Bank
from speakerd.models.bank.clip import LEAST_SPEECH_S, Clip
from speakerd.models.bank.store import Store
from speakerd.models.bank.voiceprints import voiceprints_for
from speakerd.models.recognisers.adapted.supervector import store_vector
from speakerd.models.scoring.model import load_model
from speakerd.models.streaming.engine import Engine

MULAW = AudioFormat("mulaw", 8000)
CORES = sorted(os.sched_getaffinity(0))

_CALLERS = 20
_OTHERS = 80


def report(what: str, figure: str) -> None:
    print(f"{what:66} {figure}", flush=True)


@contextlib.contextmanager
def on_core(index: int) -> Iterator[None]:
    """For this thread, and the processes that it starts."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {CORES[index]})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _synthetic(real: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A voiceprint that takes each Gaussian's part from one of five real ones, with some noise."""
    parents = real[random.choice(len(real), 5, replace=False)]
    voiceprint = parents[:1].copy()
    for band in ("narrow", "wide"):
        vectors = parents[band]["vector"] * parents[band]["scale"][:, None]
        width = vectors.shape[1]
        vector = vectors[
            random.integers(len(parents), size=width // 48 + 1).repeat(48)[:width], np.arange(width)
        ]
        vector = 0.9 * vector + 0.44 * vector.std() * random.standard_normal(width, np.float32)
        store_vector(voiceprint[band][0, ...], vector)
    return voiceprint


@dataclass
class Material:
    corpus: Path
    folder: Path
    neural_model: Path | None
    call_s: int = 30

    @cached_property
    def callers(self) -> list[Path]:
        return [each.parent for each in sorted(self.corpus.glob("dev/speakers/*/same-1.*"))[:_CALLERS]]

    @cached_property
    def calls(self) -> list[tuple[str, bytes]]:
        """Each caller's name, and `call_s` of their reading as μ-law. They hardly pause: the dearest case."""
        found = []
        for caller in self.callers:
            voices = map(read_recording, sorted(caller.glob("same-*")))
            audio = b"".join(MULAW.encode(degrade.telephone(each.samples, each.rate)) for each in voices)
            found.append((caller.name, (audio * 4)[: self.call_s * MULAW.rate]))
        return found

    def configured(self, name: str, **more: Any) -> Settings:
        """`name` is a recogniser's, or `fused` for `adapted` with the neural model."""
        network = self.neural_model if name in ("fused", "neural") else None
        return Settings(recogniser="adapted" if name == "fused" else name, neural_model=network, **more)

    def settings(self, speakers: int, recogniser: str = "adapted") -> Settings:
        """With a bank of the callers and others. Past 100, the others' voiceprints are synthetic."""
        settings = self.configured(recogniser, bank=self.folder / f"{recogniser}-{speakers}")
        model, random = load_model(settings), np.random.default_rng(0)
        with Store(settings.bank, create=True) as bank:
            if len(bank.cache.checksums(model.id)) == speakers:
                return settings
            bank.database.query("PRAGMA synchronous = OFF")
            files = [next(each.glob("enrol.*")) for each in self.callers]
            files += sorted(self.corpus.glob("train/speakers/libri*/*"))[:_OTHERS]
            made = [
                voiceprints_for([Clip.compress(read_recording(each), LEAST_SPEECH_S)], model)[model.id]
                for each in files[:speakers]
            ]
            size = model.voiceprint.itemsize
            real = np.frombuffer(b"".join(each[:size] for each in made), model.voiceprint)
            for index in range(speakers):
                name = self.callers[index].name if index < _CALLERS else f"other-{index}"
                voiceprint = real[index] if index < len(real) else _synthetic(real[_CALLERS:], random)
                fingerprint = made[index % len(made)][size:]
                bank.put(name, [], {model.id: voiceprint.tobytes() + fingerprint}, instead_of=[])
        return settings

    def engine(self, speakers: int, recogniser: str = "adapted") -> Engine:
        with Bank(self.settings(speakers, recogniser)) as bank:
            return Engine(bank.scorer())

    def recording(self, call: int) -> Recording:
        return Recording(MULAW.decode(self.calls[call][1]), MULAW.rate, MULAW.encoding)
