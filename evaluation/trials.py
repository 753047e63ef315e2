"""Runs a dataset's tests as streams, with every claim tried on each."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..config.errors import SpeakerdError
from ..config.settings import Settings
from ..dsp import degrade
from ..dsp.audio.files import Recording, read_pieces, read_recording
from ..dsp.cutter import Cut
from ..dsp.types import CHUNK_FRAMES, FRAMES_PER_SECOND, NARROW_RATE, Floats
from ..models.bank.clip import LEAST_SPEECH_S
from ..models.bank.enrolment.preparation import LONGEST_RECORDING_S, prepare
from ..models.decisions.decider import DecisionPoint
from ..models.parallel import Track, in_parallel
from ..models.recognisers.interface import Voiceprints
from ..models.recognisers.multicondition import in_condition
from ..models.recognisers.quality import FRAMES
from ..models.scoring.gallery import Gallery
from ..models.scoring.model import Model
from ..models.scoring.queries import Query, ScoredSpeech
from ..models.scoring.scorer import Scorer
from ..models.streaming.files import Report, run_reports
from .datasets import Dataset

SECONDS = (1, 2, 3, 5, 8, 12, 20)  # of speech, at which each test is also scored

_BATCH_TESTS = 16


@dataclass(frozen=True)
class Degradation:
    """What the tests go through. Enrolments are left as they are."""

    snr_db: float | None = None
    noises: Sequence[Recording] = ()  # white noise if there are none
    telephone: bool = False

    def __call__(self, piece: Recording) -> Recording:
        samples = piece.samples
        if self.snr_db is not None and len(samples) >= piece.rate // 10:
            samples = in_condition(
                piece, self.snr_db, np.random.default_rng(zlib.crc32(samples.tobytes())), self.noises
            )
        if self.telephone and len(samples) >= piece.rate // 10:
            return Recording(degrade.telephone(samples, piece.rate), NARROW_RATE)
        return Recording(samples[:0], NARROW_RATE) if self.telephone else Recording(samples, piece.rate)

    def __str__(self) -> str:
        noise = f"{'recorded' if self.noises else 'white'} noise added at {self.snr_db or 0:g} dB"
        steps = [noise] * (self.snr_db is not None) + ["a simulated telephone line"] * self.telephone
        return ", then ".join(steps) or "as recorded"


class Test(Report):
    def __init__(self, file: Path, scorer: Scorer) -> None:
        super().__init__(scorer, every_claim=True)
        self.file, self.stages = file, list[Query]()
        self.early: list[ScoredSpeech] = []  # for as many of SECONDS as it has speech

    def on_chunk(self, cut: Cut, chunk: Floats) -> None:
        super().on_chunk(cut, chunk)
        if self.total is None or not chunk[FRAMES]:
            return
        for seconds in SECONDS[len(self.stages) :][:1]:
            if not cut.more_follows and self.speech_frames > seconds * FRAMES_PER_SECOND - CHUNK_FRAMES / 2:
                self.stages.append(self.query_for(self.total.copy(), self.embedding))

    def on_decision(self, point: DecisionPoint) -> None:
        """The neural model hears speech only at the decision point after it."""
        super().on_decision(point)
        if self.stages and self.total is not None and (embedding := self.embedding):
            (segment,) = self.stages[-1].scored
            if segment.frames == self.total[FRAMES]:
                self.stages[-1].embeddings = {segment: embedding}


@dataclass(frozen=True)
class Bench:
    model: Model
    settings: Settings
    track: Track
    on_fault: Callable[[SpeakerdError], None]  # for a file that is left out
    degradation: Degradation
    channel: int | None

    def enrol(self, dataset: Dataset) -> dict[str, Voiceprints]:
        def voiceprint(name: str) -> Voiceprints | SpeakerdError:
            try:
                recordings = (
                    read_recording(file, self.channel, LONGEST_RECORDING_S)
                    for file in dataset.enrolments[name]
                )
                clips = [speech.clip for each in recordings if (speech := prepare(each, self.model))]
                if sum(clip.speech_s for clip in clips) < LEAST_SPEECH_S:
                    raise SpeakerdError(f"under {LEAST_SPEECH_S:.0f} s of speech")
                return self.model.enrol([clip.recording() for clip in clips])[None]
            except SpeakerdError as error:
                return SpeakerdError(f"{name} was not enrolled: {error}")

        names, voiceprints = sorted(dataset.enrolments), {}
        for name, found in zip(names, in_parallel(voiceprint, names, "enrolling", self.track), strict=True):
            if isinstance(found, SpeakerdError):
                self.on_fault(found)
            else:
                voiceprints[name] = found
        if not voiceprints:
            raise SpeakerdError("nobody could be enrolled")
        return voiceprints

    def test(self, files: Sequence[Path], gallery: Gallery) -> Iterator[Test]:
        settings = self.settings.model_copy(update={"feed": {}})
        scorer = Scorer(self.model, gallery, settings)

        def run(start: int) -> list[Test]:
            tests = [Test(file, scorer) for file in files[start : start + _BATCH_TESTS]]
            run_reports(
                tests, [map(self.degradation, read_pieces(each.file, self.channel)) for each in tests], scorer
            )
            for each in tests:
                each.early = scorer.score(each.stages)
                each.stages.clear()
                each.total = None
            return tests

        for tests in in_parallel(run, range(0, len(files), _BATCH_TESTS), "testing", self.track):
            for each in tests:
                if each.error:
                    self.on_fault(each.error)
                else:
                    yield each


def gallery_of(voiceprints: Mapping[str, Voiceprints]) -> Gallery:
    return Gallery(list(voiceprints), np.concatenate(list(voiceprints.values())))
