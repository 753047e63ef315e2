"""What the daemon would say about a recording, and a verdict on all of its speech."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ..config.messages import Claim, Identification, Message, Verification
from ..config.settings import Settings
from ..dsp.chunks import Cut
from ..dsp.files import Recording
from ..dsp.pcm import AudioFormat
from ..dsp.types import Floats
from . import rules
from .engine import Engine
from .outbox import seconds
from .rules import Heard, Naming
from .session import Session

_PIECE_S = 60


class Report(Session):
    """A session that also keeps all its evidence and, with `every_claim`, tries each speaker's claim."""

    def __init__(self, name: str, engine: Engine, settings: Settings, *, every_claim: bool = False) -> None:
        self.messages: list[Message] = []
        super().__init__(("file", name), engine.scorer, settings, self.messages.append)
        self._speakers, self._settings, self._every_claim = engine.scorer.speakers, settings, every_claim
        self.total: Floats | None = None
        self.whole: Heard | None = None
        self._attempt = 1
        self._accepted, self._ever_accepted, self._doubted = np.zeros((3, len(self._speakers)), bool)

    @property
    def wants_voice(self) -> bool:
        return self._every_claim or super().wants_voice

    def add(self, chunk: Floats, cut: Cut) -> None:
        super().add(chunk, cut)
        self.total = chunk.copy() if self.total is None else self.total + chunk

    def change_speaker(self) -> None:
        super().change_speaker()
        self._attempt += 1
        self._accepted[:] = self._doubted[:] = False

    def verify(self, voice: Heard | None, recent: Heard | None) -> None:
        super().verify(voice, recent)
        if not (voice and voice.is_enough):
            self._accepted[:] = False
        elif self._every_claim:
            if recent:
                self._doubted = rules.doubts(recent)
            thresholds = rules.accept_thresholds(
                voice.scores, self._settings.false_accept_rate, self._attempt, self._accepted
            )
            self._accepted = (voice.scores.ratio >= thresholds) & ~self._doubted
            self._ever_accepted |= self._accepted

    @property
    def turns(self) -> list[Identification]:
        return [each for each in self.messages if isinstance(each, Identification) and each.final]

    @property
    def verification(self) -> Verification:
        return next(each for each in reversed(self.messages) if isinstance(each, Verification))

    @property
    def naming(self) -> Naming:
        if self.whole is None:
            return Naming("not_enough_speech")
        named = {turn.speaker for turn in self.turns} - {None}
        return rules.name(
            self.whole,
            self._speakers,
            self._settings.false_name_rate,
            named.pop() if len(named) == 1 else None,
        )

    def summary(self) -> dict[str, Any]:
        naming = self.naming
        summary = {
            **asdict(naming),
            "speech_s": seconds(self.whole.frames if self.whole else 0),
            "turns": [asdict(turn) for turn in self.turns],
        }
        if self._every_claim:
            ratios = self.whole.scores.ratio.astype(float).round(4).tolist() if self.whole else []
            summary |= {
                "scores": dict(zip(self._speakers, ratios, strict=False)),
                "named": sorted(
                    {
                        each.speaker
                        for each in self.messages
                        if isinstance(each, Identification) and each.speaker
                    }
                ),
                "accepted": [self._speakers[at] for at in np.flatnonzero(self._ever_accepted)],
                "verified": [self._speakers[at] for at in np.flatnonzero(self._accepted)],
            }
        return summary


def recognise(
    recordings: Sequence[tuple[str, Recording]],
    engine: Engine,
    settings: Settings,
    *,
    claim: Claim | None = None,
    every_claim: bool = False,
) -> list[Report]:
    """Run named recordings as streams, side by side."""
    reports = [Report(name, engine, settings, every_claim=every_claim) for name, _ in recordings]
    if claim:
        for report in reports:
            engine.claim(report, claim)
    longest_s = max((len(each.samples) / each.rate for _, each in recordings), default=0)
    for start_s in range(0, int(longest_s) + 1, _PIECE_S):
        for report, (_, recording) in zip(reports, recordings, strict=True):
            source = AudioFormat("f32le", recording.rate)
            piece = recording.samples[start_s * recording.rate :][: _PIECE_S * recording.rate]
            report.listener.write(source, source.encode(piece))
        if start_s + _PIECE_S <= longest_s:
            engine.advance(reports)
    engine.finish(reports)
    spoken = [report for report in reports if report.total is not None]
    heard, _ = engine.score([report.total for report in spoken if report.total is not None], [])
    for row, report in enumerate(spoken):
        report.whole = heard(row)
    return reports
