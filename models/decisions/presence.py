"""For how long, and through how much unheard audio, earlier speech vouches for whoever is on a stream."""

import math

from ...dsp.types import FRAMES_PER_SECOND

# These are policy, not measurements.
VOICE_LIFETIME_FRAMES = 120 * FRAMES_PER_SECOND  # without their speech, after which a voice is forgotten
LONGEST_PIECE_S = (
    10.0  # a sender is not silent while its last piece of audio would still be playing, up to this
)
_MOMENT_S = 0.5  # of unheard audio; too short to say anything in
_TOLERATED_LOSS = 0.25  # seconds that may go unheard for each one that is heard


class Lifetime:
    """When the present voice will be forgotten, as a stream position."""

    def __init__(self) -> None:
        self.expires_at = math.inf
        self._waited_frames = 0.0

    def renew(self, spoke_at: int) -> None:
        self.expires_at, self._waited_frames = spoke_at + VOICE_LIFETIME_FRAMES, 0

    def wait(self, seconds: float) -> None:
        """Count time in which the sender sent nothing, and the stream's own clock stood still."""
        self._waited_frames += seconds * FRAMES_PER_SECOND
        self.expires_at -= seconds * FRAMES_PER_SECOND

    def refund(self, seconds: float) -> None:
        """The stream's clock jumps by this much, and `wait` may have counted that time already."""
        counted = min(self._waited_frames, seconds * FRAMES_PER_SECOND)
        self._waited_frames -= counted
        self.expires_at += counted


class Losses:
    """A leaky bucket of unheard audio, which heard audio drains."""

    def __init__(self) -> None:
        self._unheard_s = self._drained_at_s = 0.0

    def overflows(self, unheard_s: float, heard_s: float) -> bool:
        """Add a loss, and tell whether more than a moment is lately unheard. `heard_s` is a running total."""
        drained_s, self._drained_at_s = _TOLERATED_LOSS * (heard_s - self._drained_at_s), heard_s
        self._unheard_s = max(self._unheard_s - drained_s, 0) + unheard_s
        if is_too_much := self._unheard_s > _MOMENT_S:
            self._unheard_s = 0
        return is_too_much
