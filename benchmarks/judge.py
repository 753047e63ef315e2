"""Runs calls against the dev speakers, each caller left out of the calibration that judges them."""

from collections.abc import Sequence

import numpy as np

from speakerd.config.messages import Claim, Message
from speakerd.config.settings import FeedRules, Settings
from speakerd.dsp.audio.files import Recording
from speakerd.dsp.cepstrum import RunningMean
from speakerd.dsp.types import BLOCK_FRAMES, FRAMES_PER_SECOND, Floats
from speakerd.models.parallel import in_parallel, untracked
from speakerd.models.scoring.gallery import Gallery
from speakerd.models.scoring.model import load_model
from speakerd.models.scoring.scorer import Scorer
from speakerd.models.streaming.files import Report, run_reports
from speakerd.models.training.corpus import DevSpeaker

from .folds import FOLDS, fold_settings
from .material import Material, report

_FIGURES = ("false accept", "stranger named", "wrong name", "true accept", "right name")

type Call = tuple[int, Recording]  # the caller's index, and what is heard


class TimedReport(Report):
    """Notes for each message how much audio had come when it could be published."""

    def __init__(self, scorer: Scorer, feed: str, claim: Claim) -> None:
        super().__init__(scorer, feed, claim=claim, every_claim=True)
        self._heard_s, self._times = 0.0, list[float]()

    def _stamp(self) -> None:
        self._times += [self._heard_s] * (len(self.messages) - len(self._times))

    def take_statistics(self, rows: Sequence[Floats], mean: RunningMean) -> None:
        self._stamp()
        # The gate judges a block once it has seen the next.
        self._heard_s = max(self._heard_s, (self.cuts[-1].made_at + BLOCK_FRAMES) / FRAMES_PER_SECOND)
        super().take_statistics(rows, mean)

    @property
    def timed(self) -> list[tuple[float, Message]]:
        self._stamp()
        return list(zip(self._times, self.messages, strict=True))


class Judge:
    def __init__(self, dev: Sequence[DevSpeaker], folds: Sequence[Settings]) -> None:
        self.dev, self._settings = dev, folds[0]
        self._models = list(map(load_model, folds))
        self.known = [at for at, speaker in enumerate(dev) if speaker.enrolment is not None]

    def enrol(self, clips: Sequence[Recording]) -> None:
        self._voiceprints = np.stack(
            list(in_parallel(lambda clip: self._models[0].enrol([clip]), clips, "enrolling", untracked))
        )

    def hear(self, calls: Sequence[Call], bank: int | None = None) -> list[TimedReport]:
        """Each call claims its caller. With `bank`, it meets one of several banks of that size."""
        names = [str(at) for at in self.known]
        groups = {str(at): set(np.roll(names, -at)[:bank].tolist()) for at in range(len(names))}
        settings = self._settings.model_copy(
            update={"feed": {name: FeedRules(group=name) for name in groups}}
        )
        gallery = Gallery(names, self._voiceprints, groups=groups)
        scorers = [Scorer(each, gallery, settings) for each in self._models]

        def hear_one(index: int) -> TimedReport:
            caller, recording = calls[index]
            # In a small bank, a third of the calls are its members'.
            feed = 0 if bank is None else (caller + (index % 3 and index * 7)) % len(names)
            scorer = scorers[caller % FOLDS]
            heard = TimedReport(scorer, str(feed), Claim(str(caller)))
            run_reports([heard], [recording.pieces()], scorer)
            return heard

        return list(in_parallel(hear_one, range(len(calls)), "testing", untracked))


def report_figures(name: str, calls: Sequence[Call], reports: Sequence[Report]) -> None:
    false, true, right, wrong, named = (list[bool]() for _ in range(5))
    for (caller, _), heard in zip(calls, reports, strict=True):
        own = np.array(heard.speakers) == str(caller)
        false += heard.claims.accepted[~own].tolist()
        true += heard.claims.verified[own].tolist()
        right += [heard.naming.speaker == str(caller)] * int(own.any())
        (wrong if own.any() else named).append(
            bool((heard.named | {heard.naming.speaker}) - {None, str(caller)})
        )
    shares = zip(_FIGURES, (false, named, wrong, true, right), strict=True)
    report(name, ", ".join(f"{figure} {100 * np.mean(each):.2f}" for figure, each in shares))


def judges_for(material: Material, dev: Sequence[DevSpeaker]) -> dict[str, Judge]:
    names = ["adapted", *["fused"] * bool(material.neural_model), "multicondition", "sphericity"]
    return {name: Judge(dev, fold_settings(material, name)) for name in names}
