"""Recordings played as streams: what the daemon would say about each, and a verdict on all of its speech."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ...config.errors import SpeakerdError
from ...config.messages import Claim, Identification, IdentificationDecision, Message, RunnerUp, Verification
from ...dsp.audio.files import Recording
from ...dsp.audio.pcm import AudioFormat
from ...dsp.cutter import Cut
from ...dsp.types import Floats
from ..decisions.decider import DecisionPoint
from ..decisions.outbox import seconds
from ..decisions.thresholds import Naming
from ..decisions.verification import EveryClaim
from ..decisions.whole_file import FileVerdict
from ..recognisers.quality import FRAMES
from ..scoring.queries import Embedding, Query, ScoredSpeech, whole_query
from ..scoring.scorer import Scorer
from .engine import Engine
from .inbox import End
from .session import Session
from .statistics import added

FILE_FEED = "file"


@dataclass(frozen=True)
class Recognition:
    """Who speaks in a whole recording. The last four fields are None unless all scores were asked for."""

    decision: IdentificationDecision
    speaker: str | None
    score: float | None
    runner_up: RunnerUp | None
    candidate: str | None
    threshold: float | None
    reason: str | None
    speech_s: float
    turns: list[Identification]  # the final message of each
    scores: dict[str, float] | None = None
    named: list[str] | None = None  # at any moment
    accepted: list[str] | None = None  # whose claim would have been accepted at any moment
    verified: list[str] | None = None  # and at the end


def recognition_json(result: Recognition) -> dict[str, Any]:
    """As `identify --json` gives it, without the fields that were not asked for."""
    absent = ("scores", "named", "accepted", "verified") if result.scores is None else ()
    return {key: value for key, value in asdict(result).items() if key not in absent}


class Report(Session):
    """A session that keeps its messages and all its speech. With `every_claim`, it tries each speaker's."""

    def __init__(
        self, scorer: Scorer, feed: str = FILE_FEED, *, claim: Claim | None = None, every_claim: bool = False
    ) -> None:
        self.messages: list[Message] = []
        super().__init__((feed, "recording"), scorer, self.messages.append)
        self.speakers, settings = self.decider.candidates.speakers, scorer.settings
        self.claims = EveryClaim(settings.false_accept_rate, len(self.speakers), self.decider.objection)
        self.speech_frames = 0
        self.total: Floats | None = None  # the statistics of all the speech that was not passed over
        self.whole: ScoredSpeech | None = None  # and their scores, at the end
        self.error: SpeakerdError | None = None
        self._verdict = FileVerdict(settings.false_name_rate, len(self.speakers))
        if every_claim:
            self.decider.every_claim = self.claims
        if claim:
            self.inbox.put(claim)

    def on_chunk(self, cut: Cut, chunk: Floats) -> None:
        if cut.discards_earlier:
            self.total, self.speech_frames = None, 0
        self.speech_frames += int(chunk[FRAMES])
        if chunk[FRAMES]:
            self.total = chunk.copy() if self.total is None else added(self.total, chunk)

    def on_passed_over(self, frames: int) -> None:
        self.speech_frames += frames
        self._verdict.note_passed_over(frames)

    def on_decision(self, point: DecisionPoint) -> None:
        self._verdict.note(point)

    @property
    def embedding(self) -> Embedding | None:
        """Of all that the neural model has heard so far."""
        return self._consultation.whole if self._consultation else None

    def final_query(self) -> Query | None:
        """At the end, for all the speech. The stream's own decisions let the neural model stop early."""
        if self.total is None:
            return None
        if self._consultation and self.speakers:
            self._consultation.hear_the_rest()
        return self.query_for(self.total, self.embedding)

    def query_for(self, statistics: Floats, embedding: Embedding | None = None) -> Query:
        return whole_query(
            statistics, self.decider.candidates, embedding, wants_everyone=bool(self.decider.every_claim)
        )

    @property
    def turns(self) -> list[Identification]:
        return [each for each in self.messages if isinstance(each, Identification) and each.final]

    @property
    def named(self) -> set[str]:
        return {each.speaker for each in self.messages if isinstance(each, Identification) and each.speaker}

    @property
    def verification(self) -> Verification:
        return next(each for each in reversed(self.messages) if isinstance(each, Verification))

    @property
    def naming(self) -> Naming:
        return self._verdict.naming(self.whole, {turn.speaker for turn in self.turns if turn.speaker})

    def recognition(self) -> Recognition:
        whole = self.whole
        result = Recognition(**vars(self.naming), speech_s=seconds(self.speech_frames), turns=self.turns)
        if not self.decider.every_claim:
            return result
        llrs = whole.scores.llr.astype(float).round(4).tolist() if whole and whole.is_scored else []
        return replace(
            result,
            scores=dict(zip(self.speakers, llrs, strict=False)),
            named=sorted(self.named),
            accepted=[self.speakers[at] for at in np.flatnonzero(self.claims.accepted)],
            verified=[self.speakers[at] for at in np.flatnonzero(self.claims.verified)],
        )

    def take(self, pieces: Iterable[Recording]) -> bool:
        """Write the next piece, if there is one. A fault in reading it becomes `error`."""
        try:
            for piece in pieces:
                # A-law has no zero, so the silence around such a stream differs from any other's.
                source = AudioFormat("alaw" if piece.encoding == "alaw" else "f32le", piece.rate)
                self.inbox.write(source, source.encode(piece.samples))
                return True
        except SpeakerdError as error:
            self.error = error
        return False


def run_reports(reports: Sequence[Report], recordings: Sequence[Iterable[Recording]], scorer: Scorer) -> None:
    """Each report hears the pieces of its recording as a stream, side by side with the others."""
    engine = Engine(scorer)
    unfinished = {report: iter(pieces) for report, pieces in zip(reports, recordings, strict=True)}
    while unfinished := {report: pieces for report, pieces in unfinished.items() if report.take(pieces)}:
        engine.advance(list(unfinished))
    for report in reports:
        report.inbox.put(End("end"))
    engine.advance(reports)
    queries = {each: query for each in reports if (query := each.final_query())}
    for report, whole in zip(queries, scorer.score(list(queries.values())), strict=True):
        report.whole = whole


def recognise(
    recordings: Sequence[Recording], scorer: Scorer, *, claim: Claim | None = None, every_claim: bool = False
) -> list[Report]:
    reports = [Report(scorer, claim=claim, every_claim=every_claim) for _ in recordings]
    run_reports(reports, [each.pieces() for each in recordings], scorer)
    return reports
