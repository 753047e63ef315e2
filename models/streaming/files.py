"""What the daemon would say about a recording, and a verdict on all of its speech."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ...config.errors import SpeakerdError
from ...config.messages import Claim, Identification, Message, Verification
from ...config.settings import Settings
from ...dsp.audio.files import Recording
from ...dsp.audio.pcm import AudioFormat
from ...dsp.chunks import Cut
from ...dsp.types import Floats, Mask
from ..decisions import thresholds as rules
from ..decisions.attempts import Attempts
from ..decisions.outbox import Span, seconds
from ..decisions.thresholds import Heard, Naming
from .engine import Engine
from .session import Session
from .statistics import Rows, added

FILE_FEED = "file"

# When a recording holds someone else too. Chosen on the dev speakers, joined with strangers and alone.
_OTHER_VOICE_LLR, _OTHER_VOICE_DROP = 2.0, 5.0  # a stretch scores under this, and so far under the best one
_OTHER_VOICE_SHARE, _OTHER_VOICE_FRAMES = 0.2, 100  # and such stretches make up this much of the speech


def _holds_another_voice(pieces: Iterable[Heard], speaker: str) -> bool:
    pieces = [each for each in pieces if each.is_enough]
    frames = np.array([each.frames for each in pieces])
    # A large bank scores only the likely speakers, so one who is missing was not likely.
    ratios = np.array(
        [-np.inf if (at := s.panel.places.get(speaker)) is None else s.scores.ratio[at] for s in pieces]
    )
    is_other = ratios < min(_OTHER_VOICE_LLR, ratios.max(initial=-np.inf) - _OTHER_VOICE_DROP)
    return bool(frames[is_other].sum() >= max(_OTHER_VOICE_FRAMES, _OTHER_VOICE_SHARE * frames.sum()))


class Report(Session):
    """A session that also keeps all its evidence and, with `every_claim`, tries each speaker's claim."""

    def __init__(
        self,
        name: str,
        engine: Engine,
        settings: Settings,
        feed: str = FILE_FEED,
        *,
        every_claim: bool = False,
    ) -> None:
        self.messages: list[Message] = []
        super().__init__((feed, name), engine.scorer, settings, self.messages.append)
        self._settings, self.wants_everyone = settings, every_claim
        self.total: Floats | None = None
        self.whole: Heard | None = None
        self.error: SpeakerdError | None = None
        self._claims = Attempts(settings.false_accept_rate)
        self._stretches: dict[int, Heard] = {}  # pieces of the speech that were scored alone, by their start
        self._whole_turns: list[Heard] = []
        self.accepted = np.zeros(len(self.roster.panel.speakers), bool)  # at any point

    def discard_evidence(self) -> None:
        super().discard_evidence()
        self.total = None

    def add(self, chunk: Floats, cut: Cut) -> None:
        super().add(chunk, cut)
        self.total = chunk.copy() if self.total is None else added(self.total, chunk)

    def look(self, rows: Rows, heard: Mapping[int, Heard], *, ends_turn: bool) -> None:
        if rows.recent is not None:
            self._stretches[self._recent_start] = heard[rows.recent]
        elif rows.turn is not None and not self.evidence.can_compare:
            self._stretches[self._turn_start] = heard[rows.turn]
        super().look(rows, heard, ends_turn=ends_turn)

    def identify(self, turn: Heard, recent: Heard | None, span: Span, *, final: bool) -> None:
        super().identify(turn, recent, span, final=final)
        if final:
            self._whole_turns.append(turn)

    def start_voice(self) -> None:
        super().start_voice()
        self._claims.start_voice(self.now)

    def verify(self, voice: Heard | None, recent: Heard | None) -> None:
        super().verify(voice, recent)
        if self.wants_everyone and voice and voice.is_enough:
            self._claims.judge(None, voice, recent, self.now)
            self.accepted |= self._claims.is_accepted
        else:
            self._claims.is_accepted = False

    @property
    def verified(self) -> Mask:
        """Whose claims stand accepted now."""
        return np.asarray(self.accepted & self._claims.is_accepted)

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
        if self.whole is None:
            return Naming("not_enough_speech")
        named = {turn.speaker for turn in self.turns} - {None}
        rate_each = self._settings.false_name_rate / max(len(self.roster.panel.speakers), 1)
        naming = rules.name(self.whole, lambda _: rate_each, min(named, key=str) if len(named) == 1 else None)
        # A conversation has no one speaker, however much one of them says.
        divisions = (self._stretches.values(), self._whole_turns)
        if len(named) > 1 or any(
            naming.speaker and _holds_another_voice(each, naming.speaker) for each in divisions
        ):
            return Naming("unknown", None, naming.score, naming.runner_up)
        return naming

    def summary(self) -> dict[str, Any]:
        summary = asdict(self.naming) | {
            "speech_s": seconds(self.whole.frames if self.whole else 0),
            "turns": [asdict(turn) for turn in self.turns],
        }
        if self.wants_everyone:
            speakers, whole = self.roster.panel.speakers, self.whole
            ratios = whole.scores.ratio.astype(float).round(4).tolist() if whole and whole.is_scored else []
            summary |= {
                "scores": dict(zip(speakers, ratios, strict=False)),
                "named": sorted(self.named),
                "accepted": [speakers[at] for at in np.flatnonzero(self.accepted)],
                "verified": [speakers[at] for at in np.flatnonzero(self.verified)],
            }
        return summary

    def take(self, pieces: Iterable[Recording]) -> bool:
        """Write the next piece, if there is one. A fault in reading it becomes `error`."""
        try:
            for piece in pieces:
                # A-law has no zero, so the silence around such a stream differs from any other's.
                source = AudioFormat("alaw" if piece.encoding == "alaw" else "f32le", piece.rate)
                self.listener.write(source, source.encode(piece.samples))
                return True
        except SpeakerdError as error:
            self.error = error
        return False


def run_reports(reports: Sequence[Report], recordings: Sequence[Iterable[Recording]], engine: Engine) -> None:
    """Each report hears the pieces of its recording as a stream, side by side with the others."""
    unfinished = {report: iter(pieces) for report, pieces in zip(reports, recordings, strict=True)}
    while unfinished := {report: pieces for report, pieces in unfinished.items() if report.take(pieces)}:
        engine.advance(list(unfinished))
    engine.finish(reports)
    spoken = [(report, report.total) for report in reports if report.total is not None]
    for (report, _), whole in zip(spoken, engine.score_rows(spoken), strict=True):
        report.whole = whole


def recognise(
    recordings: Sequence[Recording],
    engine: Engine,
    settings: Settings,
    *,
    claim: Claim | None = None,
    every_claim: bool = False,
) -> list[Report]:
    reports = [Report("recording", engine, settings, every_claim=every_claim) for _ in recordings]
    if claim:
        engine.claim([(report, claim) for report in reports])
    run_reports(reports, [each.pieces() for each in recordings], engine)
    return reports
