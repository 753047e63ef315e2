"""One verdict on all the speech of a recording, which names nobody if it holds more than one voice."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from ..scoring.queries import ScoredSpeech
from .decider import DecisionPoint
from .thresholds import Naming, is_enough, name_rate, name_speaker

# Chosen on the dev speakers, joined with strangers and alone.
_OTHER_VOICE_LLR, _OTHER_VOICE_DROP = 2.0, 5.0  # another voice scores under this, and so far under the best
_OTHER_VOICE_SHARE, _OTHER_VOICE_FRAMES = 0.2, 100  # and it counts once it makes up this much of the speech


@dataclass(slots=True)
class _Piece:
    speech: ScoredSpeech
    frames: float  # that it stands for


def _holds_another_voice(all_pieces: Iterable[_Piece], speaker: str) -> bool:
    usable = [each for each in all_pieces if is_enough(each.speech)]
    pieces, frames = [each.speech for each in usable], np.array([each.frames for each in usable])
    # A large bank scores only the likely speakers, so one who is missing was not likely.
    llrs = np.array(
        [
            -np.inf if (at := each.candidates.index.get(speaker)) is None else each.scores.llr[at]
            for each in pieces
        ]
    )
    is_other = llrs < min(_OTHER_VOICE_LLR, llrs.max(initial=-np.inf) - _OTHER_VOICE_DROP)
    # The neural model was asked about every stretch that the GMM suspected.
    is_other &= np.array([not each.is_provisional for each in pieces], bool)
    return bool(frames[is_other].sum() >= max(_OTHER_VOICE_FRAMES, _OTHER_VOICE_SHARE * frames.sum()))


class FileVerdict:
    def __init__(self, false_name_rate: float, enrolled: int) -> None:
        self._rate, self._enrolled = false_name_rate, enrolled
        self._stretches: dict[int, _Piece] = {}  # by their start
        self._turns: list[_Piece] = []

    def note(self, point: DecisionPoint) -> None:
        if point.stretch:
            self._stretches[point.stretch[0]] = _Piece(point.stretch[1], point.stretch[1].frames)
        if point.ends_turn:
            self._turns.append(_Piece(point.turn, point.span.speech))

    def note_passed_over(self, frames: int) -> None:
        """That speech is the last stretch's voice."""
        if self._stretches:
            next(reversed(self._stretches.values())).frames += frames

    def naming(self, whole: ScoredSpeech | None, named: Collection[str]) -> Naming:
        """`named` has the names with which the recording's turns ended."""
        if whole is None:
            return Naming("not_enough_speech")
        rate = name_rate(self._rate, self._enrolled, whole.frames)
        naming = name_speaker(whole, lambda _: rate, min(named) if len(named) == 1 else None)
        # A conversation has no one speaker, however much one of them says.
        divisions = (self._stretches.values(), self._turns)
        if len(named) > 1 or (
            naming.speaker and any(_holds_another_voice(each, naming.speaker) for each in divisions)
        ):
            return naming.withheld("several_voices") if naming.candidate else naming
        return naming
