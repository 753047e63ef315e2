"""The speech and the banks that the benchmarks share."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from speakerd.config.settings import Settings
from speakerd.dsp import degrade
from speakerd.dsp.audio.files import Recording, read_recording
from speakerd.dsp.audio.pcm import AudioFormat
from speakerd.library.bank import Bank
from speakerd.models.bank.clip import Clip
from speakerd.models.bank.store import Store
from speakerd.models.bank.voiceprints import voiceprint_of
from speakerd.models.scoring.model import load_model
from speakerd.models.streaming.engine import Engine

MULAW = AudioFormat("mulaw", 8000)
CALL_S = 30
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


@dataclass
class Material:
    corpus: Path
    folder: Path
    resemblyzer: Path | None

    @cached_property
    def callers(self) -> list[Path]:
        return [each.parent for each in sorted(self.corpus.glob("dev/speakers/*/same-1.*"))[:_CALLERS]]

    @cached_property
    def calls(self) -> list[tuple[str, bytes]]:
        """Each caller's name, and CALL_S of their reading as μ-law. They hardly pause: the dearest case."""
        found = []
        for caller in self.callers:
            voice = read_recording(next(caller.glob("same-1.*")))
            audio = MULAW.encode(degrade.telephone(voice.samples, voice.rate))
            found.append((caller.name, (audio * 2)[: CALL_S * MULAW.rate]))
        return found

    def settings(self, speakers: int, recogniser: str = "adapted") -> Settings:
        """With a bank of the callers and others. Past 100, the others' voiceprints repeat under new names."""
        settings = Settings.model_validate(
            {"bank": self.folder / f"{recogniser}-{speakers}", "recogniser": recogniser}
        )
        model = load_model(settings)
        with Store(settings.bank, create=True) as bank:
            if len(bank.checksums(model.id)) == speakers:
                return settings
            bank.database.query("PRAGMA synchronous = OFF")
            files = [next(each.glob("enrol.*")) for each in self.callers]
            files += sorted(self.corpus.glob("train/speakers/libri*/*"))[:_OTHERS]
            voiceprints = [
                voiceprint_of([Clip.compress(read_recording(each), 0)], model) for each in files[:speakers]
            ]
            for index in range(speakers):
                name = self.callers[index].name if index < _CALLERS else f"other-{index}"
                at = index if index < _CALLERS else _CALLERS + (index - _CALLERS) % _OTHERS
                bank.put(name, [], {model.id: voiceprints[at]}, instead_of=[])
        return settings

    def engine(self, speakers: int, recogniser: str = "adapted") -> Engine:
        with Bank(self.settings(speakers, recogniser)) as bank:
            return Engine(bank.scorer())

    def recording(self, call: int) -> Recording:
        return Recording(MULAW.decode(self.calls[call][1]), MULAW.rate, MULAW.encoding)
