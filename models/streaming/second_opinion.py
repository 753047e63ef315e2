"""When one stream asks the neural model, and what it has been told so far.

The network costs several times as much as the GMM, so it hears a voice only until the answer is beyond
doubt, and again when the GMM suspects a change. That depends on the audio alone, and never on the load.
"""

from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from ...dsp.types import FRAMES_PER_SECOND, Floats
from ...dsp.waveform import Waveform
from ..decisions.decider import Decider
from ..decisions.thresholds import doubt_threshold, is_beyond_doubt, is_enough, is_nobody
from ..recognisers.neural import Embedder
from ..scoring.queries import Answer, Embedding, ScoredSpeech, Segment

# These trade accuracy against cost, and were chosen by hand on the dev speakers.
_FIRST_FRAMES = 2 * FRAMES_PER_SECOND  # less is heard only if the turn ends there, or a claim comes
_WHOLE_FRAMES = (
    3.5 * FRAMES_PER_SECOND
)  # up to here the speech is heard anew as one piece, and later in several
_MOST_FRAMES = 12 * FRAMES_PER_SECOND  # more seldom settles a question
_SUSPECT_LLR = 0.0  # recent speech that the GMM finds less like the voice than this gets a second opinion
_LENDING_LLR = 5.0  # that a new turn is the known voice, which spares it the network
_LONGEST_PIECE_S, _KEPT_S = 6, 12  # of speech: what a stream hears at once, and what a recording ends with
_LEAST_PIECE = 15  # in stream positions
_MOST_PIECES = 32


class _Piece(NamedTuple):
    positions: range
    vector: Floats
    frames: float

    def lies_in(self, positions: range) -> bool:
        return positions.start <= self.positions.start and self.positions.stop <= positions.stop


def _leader(speech: ScoredSpeech) -> str | None:
    speakers = speech.candidates.speakers
    return speakers[int(speech.scores.llr.argmax())] if speakers else None


class Consultation:
    def __init__(self, embedder: Embedder) -> None:
        self.waveform = Waveform(_KEPT_S)
        self._embedder = embedder
        self._pieces: deque[_Piece] = deque(maxlen=_MOST_PIECES)
        self._asked = range(0)
        self._total, self._total_frames = np.zeros(embedder.dimensions, np.float32), 0.0
        self._confirmed: str | None = None  # whom the network last put beyond doubt
        self._was_doubted = False
        self._turn_llrs: dict[int, float] = {}  # that each piece of the turn is the known voice
        self._lent: tuple[int, Embedding] | None = None  # to the turn that begins at this frame

    @property
    def whole(self) -> Embedding | None:
        """Of all that the network has heard of the stream."""
        return Embedding(self._total, self._total_frames) if self._total_frames >= 1 else None

    def _embedding(self, positions: range) -> Embedding | None:
        pieces = [each for each in self._pieces if each.frames and each.lies_in(positions)]
        return (
            Embedding(np.sum([each.vector for each in pieces], 0), sum(each.frames for each in pieces))
            if pieces
            else None
        )

    def embeddings(self, positions: Mapping[Segment, range]) -> dict[Segment, Embedding]:
        found = {segment: self._embedding(each) for segment, each in positions.items()}
        if self._lent:
            start, lent = self._lent
            found |= {each: lent for each in found if each.start == start and not found[each]}
        return {segment: each for segment, each in found.items() if each}

    def lends(self, answer: Answer, decider: Decider) -> bool:
        """Lets a new turn share the voice's embedding, if the GMM cannot mistake it for another's.

        Tells whether that has changed, so that the turn must be scored again.
        """
        tracker, known, before = decider.tracker, decider.known, self._lent
        if not known or (before and before[0] != tracker.turn.start):
            self._lent = None
        if not known or tracker.recent.start <= tracker.turn.start:
            self._turn_llrs.clear()
        if (
            known
            and not self._lent
            and tracker.can_compare
            and not self._embedding(tracker.positions[tracker.turn])
        ):
            self._turn_llrs[tracker.recent.start] = known.llr(answer[tracker.recent])
            voice = self._embedding(tracker.positions[tracker.voice])
            if voice and known.leader and sum(self._turn_llrs.values()) > _LENDING_LLR:
                self._lent = (tracker.turn.start, voice)
                return True
        return bool(before and not known and before[0] == tracker.turn.start)

    def _unheard(self, positions: range) -> range:
        """What follows the last piece in there, unless that is too little."""
        start = max(
            (each.positions.stop for each in self._pieces if each.lies_in(positions)), default=positions.start
        )
        return range(start, positions.stop) if positions.stop - start >= _LEAST_PIECE else range(0)

    def ask(self, answer: Answer, decider: Decider, *, is_urgent: bool) -> Future[Floats] | None:
        """Starts the network, if this answer needs more of it. Its result goes to `take`.

        `is_urgent` says that the answer cannot wait for more speech.
        """
        tracker, positions = decider.tracker, decider.tracker.positions
        judged = [each for each in decider.judged_segments if each in answer]
        wanted = range(0)
        if judged and tracker.can_compare and decider.candidates.speakers and not decider.known:
            recent = answer[tracker.recent]
            is_suspect = self._is_doubted(answer[judged[0]], recent) or recent.same_voice_llr < _SUSPECT_LLR
            wanted = self._unheard(positions[tracker.recent]) if is_suspect and is_enough(recent) else wanted
            if not wanted:
                self._was_doubted = self._is_doubted(answer[judged[0]], recent)
        for segment in judged:
            is_due = is_urgent or segment.frames >= _FIRST_FRAMES
            if not wanted and is_due and self._is_open(answer[segment], positions[segment], decider):
                wanted = self._unheard(positions[segment])
                is_short = segment.frames <= _WHOLE_FRAMES and not decider.known
                wanted = positions[segment] if wanted and is_short else wanted
        if not wanted:
            return None
        self._asked = wanted
        return self._embedder.submit(self.waveform.read(wanted, _LONGEST_PIECE_S))

    def _is_doubted(self, speech: ScoredSpeech, recent: ScoredSpeech) -> bool:
        """Whether the recent speech does not pass for that of the likeliest speaker."""
        at = recent.candidates.index.get(_leader(speech) or "")
        if at is None or speech.scores.llr.max() < 0:
            return False
        return bool(recent.scores.llr[at] < doubt_threshold(recent, self._was_doubted))

    def _is_open(self, speech: ScoredSpeech, positions: range, decider: Decider) -> bool:
        """Whether more from the network could change what is decided on this speech."""
        is_voice = positions == decider.tracker.positions[decider.tracker.voice]
        if is_voice and decider.may_be_listed(speech):
            heard = self._embedding(positions)
            if not heard or heard.frames < _MOST_FRAMES:
                return True
        if not (speech.candidates.speakers and is_enough(speech)):
            return False
        is_sure = is_beyond_doubt(speech, decider.strictest_rate)
        is_named = is_beyond_doubt(speech, decider.strictest_rate, decades=0)
        if heard := self._embedding(positions):
            self._confirmed = _leader(speech) if is_named else None
            return not (is_sure or is_nobody(speech) or heard.frames >= _MOST_FRAMES)
        # A new turn needs no second opinion if the GMM by itself would name the speaker whom the network has
        # confirmed in this voice.
        voice = self._embedding(decider.tracker.positions[decider.tracker.voice])
        return not (voice and is_named and _leader(speech) == self._confirmed)

    def hear_the_rest(self) -> None:
        """For a verdict on a whole recording: hear its last speech as one piece, on this thread."""
        kept = self.waveform.positions
        # A piece may begin a little before its first block of speech, and must still be replaced.
        self._asked = range(
            min(
                [
                    kept.start,
                    *(each.positions.start for each in self._pieces if each.positions.stop > kept.start),
                ]
            ),
            max([kept.stop, *(each.positions.stop for each in self._pieces)]),
        )
        if kept and all(each.positions != self._asked for each in self._pieces):
            self.take(self._embedder.embed(self.waveform.read(self._asked, _KEPT_S)))

    def take(self, vector: Floats) -> None:
        """The new piece takes the place of any that it covers."""
        new = _Piece(self._asked, vector, float(np.linalg.norm(vector)))
        replaced = [each for each in self._pieces if each.lies_in(self._asked)]
        self._pieces = deque(
            [each for each in self._pieces if not each.lies_in(self._asked)] + [new], _MOST_PIECES
        )
        self._total = self._total + vector - sum(each.vector for each in replaced)
        self._total_frames += new.frames - sum(each.frames for each in replaced)
