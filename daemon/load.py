"""How full the core is, and how many streams it can hold, from what the latest audio cost."""

import math

_MEMORY_S = 1.0
_TELLING = 0.6  # below this share, small batches make audio look dearer than it is at capacity
_ADMITTED = 0.95  # the share of the core up to which streams are let in
_SLIPPING_S, _RUSH = 0.13, 1.25
_BEHIND_S = 0.2  # a lag this long means that audio comes faster than it goes
_PATIENCE_S = 2.0  # which a rush of calls, or a stall of the machine, may do for so long
_LONGEST_QUEUE_S = 2.0  # for the neural model; at half of this, no more streams are let in
_SHORTEST_TICK_S, _LONGEST_TICK_S = 0.015, 0.08


class Load:
    def __init__(self) -> None:
        self.lag_s = 0.0  # the longest that audio has waited
        self.sending = 0  # streams that have lately sent audio, or have just opened
        self._elapsed_s, self._busy_s, self._audio_s = _MEMORY_S, 0.0, 0.0
        self._behind_for_s, self._was_done, self._waited_s = 0.0, True, 0.0

    def record(
        self, elapsed_s: float, busy_s: float, audio_s: float, *, is_done: bool = True, waited_s: float = 0
    ) -> None:
        """One tick, which `is_done` if it came to every stream. `waited_s` is the neural model's queue."""
        kept = math.exp(-elapsed_s / _MEMORY_S)
        self._elapsed_s = self._elapsed_s * kept + elapsed_s
        self._busy_s = self._busy_s * kept + busy_s
        self._audio_s = self._audio_s * kept + audio_s
        self.lag_s, self._was_done = elapsed_s + (0 if self._was_done else self.lag_s), is_done
        self._waited_s = waited_s
        is_behind = (self.lag_s > _BEHIND_S or waited_s > _LONGEST_QUEUE_S) and busy_s > elapsed_s / 2
        self._behind_for_s = (self._behind_for_s + min(elapsed_s, _PATIENCE_S / 2)) * is_behind

    @property
    def share(self) -> float:
        return self._busy_s / self._elapsed_s

    @property
    def capacity(self) -> float:
        """In streams of real time."""
        return max(_ADMITTED * self._audio_s / self._busy_s, 1) if self.share > _TELLING else math.inf

    @property
    def tick_s(self) -> float:
        """Quick answers while there is time to spare, and large batches when there is not."""
        return min(max(_LONGEST_TICK_S * (self.share - 0.1) / 0.4, _SHORTEST_TICK_S), _LONGEST_TICK_S)

    def admit(self) -> bool:
        # A call's first seconds cost double, so a rush of calls understates capacity, until ticks slip.
        is_full = self.sending >= self.capacity * (1 if self.lag_s > _SLIPPING_S else _RUSH)
        if is_full or self._waited_s > _LONGEST_QUEUE_S / 2:
            return False
        self.sending += 1
        return True

    def excess(self) -> int:
        """Streams to let go: a burst is admitted before its cost can show."""
        if self._behind_for_s < _PATIENCE_S or self.sending <= self.capacity:
            return 0
        self._behind_for_s = 0
        return math.ceil(self.sending - 0.9 * self.capacity)
