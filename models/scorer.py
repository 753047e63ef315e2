"""A model with the bank's speakers preloaded."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from ..dsp.types import Floats, Ints
from .bank import Bank
from .calibration import Scores, speaker_terms
from .recogniser import QUALITY
from .store import Model

Progress = Callable[[Sequence[str]], Iterable[str]]


class Scorer:
    def __init__(self, model: Model, voiceprints: Mapping[str, Floats]) -> None:
        self.model = model
        self.speakers = sorted(voiceprints)
        self.columns = {speaker: column for column, speaker in enumerate(self.speakers)}
        ordered = [voiceprints[speaker] for speaker in self.speakers]
        model.recogniser.load(ordered)
        self._terms = speaker_terms(
            np.array([each[:QUALITY] for each in ordered], np.float32).reshape(-1, QUALITY)
        )

    def score(self, evidence: Floats, pairs: Ints) -> tuple[Scores, Floats]:
        """As `Model.compare`, with the scores calibrated."""
        raw, same_voice = self.model.compare(evidence, pairs)
        return self.model.calibration.scores(raw, evidence[:, :QUALITY], self._terms), same_voice


def make_voiceprint(bank: Bank, model: Model, speaker: str) -> Floats | None:
    """From the speaker's stored speech, and into the cache. None if they were forgotten meanwhile."""
    if not (clips := bank.clips(speaker)):
        return None
    voiceprint = model.recogniser.enrol([clip.recording() for clip in clips])
    bank.cache_voiceprint(speaker, model.id, voiceprint, clips)
    return voiceprint


def load_voiceprints(bank: Bank, model: Model, progress: Progress = iter) -> dict[str, Floats]:
    """Everyone's, making those that this model has not made yet."""
    voiceprints = bank.voiceprints(model.id)
    if missing := [speaker.id for speaker in bank.speakers() if speaker.id not in voiceprints]:
        for speaker in progress(missing):
            if (voiceprint := make_voiceprint(bank, model, speaker)) is not None:
                voiceprints[speaker] = voiceprint
    return voiceprints
