"""Whether a stream plays back a recording that the bank knows of the claimed speaker."""

from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import Literal

import numpy as np

from ...config.settings import Settings
from ...dsp.fingerprint import CODE, Bits, agreement
from ...dsp.types import FRAMES_PER_SECOND
from .outbox import Span
from .presence import VOICE_LIFETIME_FRAMES

# The agreement that shows a replay, and the lesser one at which an accept waits for more speech, by the
# frames of speech so far. Chosen on the dev speakers and on people who repeat their words.
_REPLAY_BITS = 120
_SPEECH_FRAMES, _SUSPECT_BITS = (30, 50, 100, 150, 250), (38, 44, 72, 95, _REPLAY_BITS)
# With fewer trusted bits than this, a copy need not show. An accept then waits for up to so much speech.
_TELLING_BITS, _PATIENCE_FRAMES = 150, 75
# A voice is not compared again after so much speech with less than this agreement.
_CLEARING_FRAMES, _CLEARING_BITS = (90, 150), (50, _REPLAY_BITS)
_COMPARED_FRAMES = 250  # the latest that have any trusted bits

_LOOSE_BYTES = 10 * FRAMES_PER_SECOND * CODE.itemsize
_MOST_FRAMES = 2 * VOICE_LIFETIME_FRAMES
_KEPT_CALL_BYTES = 120 * FRAMES_PER_SECOND * CODE.itemsize

type Suspicion = Literal["replay", "may_be_replay"]


def phases_wanted(settings: Settings) -> int:
    """Of each stream's fingerprint. A kept call needs two, since a copy's frames may fall anywhere."""
    return 2 if settings.replay_calls else int(settings.replay_check)


class ReplayGuard:
    """It is given the codes of all frames, perhaps well ahead of the decisions."""

    def __init__(self, settings: Settings) -> None:
        self._is_on = settings.replay_check
        self.replayed: set[str] = set()
        self.voice_end = 0  # the position up to which speech has been counted
        self._cleared: set[str] = set()
        self._loose, self._loose_end = bytearray(), 0  # the latest codes, which follow each other
        # The trusted ones before those.
        self._codes, self._positions = np.empty(0, CODE), np.empty(0, np.intp)
        self._call = [bytearray(), bytearray()] if settings.replay_calls else []  # at each phase
        self._changes = deque[tuple[int, Collection[str]]]()

    def hear(self, position: int, phases: Sequence[bytes]) -> None:
        for kept, codes in zip(self._call, phases, strict=False):
            kept += codes[: _KEPT_CALL_BYTES - len(kept)]
        if not self._is_on:
            return
        if position != self._loose_end or len(self._loose) > _LOOSE_BYTES:
            self._sift()
        self._loose += phases[0]
        self._loose_end = position + len(phases[0]) // CODE.itemsize

    def _sift(self) -> None:
        """Keeps only the frames that may yet be compared."""
        if not self._loose:
            return
        loose, self._loose = np.frombuffer(self._loose, CODE), bytearray()
        (trusted,) = loose["mask"].nonzero()
        positions = np.concatenate([self._positions, trusted + (self._loose_end - len(loose))])
        first = max(
            np.count_nonzero(positions < self.voice_end) - _COMPARED_FRAMES, len(positions) - _MOST_FRAMES, 0
        )
        self._codes, self._positions = (
            np.concatenate([self._codes, loose[trusted]])[first:],
            positions[first:],
        )

    @property
    def call_fingerprint(self) -> bytes:
        """Of the stream's first two minutes, if it is kept."""
        return np.frombuffer(b"".join(self._call), CODE)["bits"].tobytes()

    def start_voice(self) -> None:
        self._cleared.clear()

    def note_enrolled(self, speakers: Collection[str], position: int) -> None:
        """They may have been enrolled from this very stream, whose speech so far is then no replay."""
        self._changes.append((position, speakers))
        while self._changes[0][0] < position - 5 * VOICE_LIFETIME_FRAMES:
            self._changes.popleft()

    def check(self, speaker: str, voice: Span, fingerprint_of: Callable[[str], Bits]) -> Suspicion | None:
        """For a speaker who is about to be accepted, or to stay so."""
        if speaker in self.replayed:
            return "replay"
        if speaker in self._cleared or not self._is_on or not len(known := fingerprint_of(speaker)):
            return None
        self._sift()
        start = max([voice.start, *(position for position, changed in self._changes if speaker in changed)])
        (compared,) = ((start <= self._positions) & (self._positions < voice.end)).nonzero()
        compared = compared[-_COMPARED_FRAMES:]
        bits = agreement(self._codes[compared], self._positions[compared], known)
        if bits > _REPLAY_BITS:
            self.replayed.add(speaker)
            return "replay"
        is_too_little = (
            voice.speech < _PATIENCE_FRAMES
            and np.bitwise_count(self._codes["mask"][compared]).sum() < _TELLING_BITS
        )
        if is_too_little or bits > np.interp(voice.speech, _SPEECH_FRAMES, _SUSPECT_BITS):
            return "may_be_replay"
        if bits < np.interp(voice.speech, _CLEARING_FRAMES, _CLEARING_BITS, left=-np.inf):
            self._cleared.add(speaker)
        return None
