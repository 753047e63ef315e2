"""How full the core is, and whether it has room for another stream.

Streams are turned away only at their start. A call costs most in its first seconds, so the room that it finds
then is enough for the rest of it.
"""

import math

_MEMORY_S = 1.0
_SHOWING_S = 1.5  # the time constant with which a new call's cost comes to show in the share
_OPENING_S = 8.0  # and with which it falls again
# Shares of the core. One that is asked for more than it has shows no more, while audio waits in the broker.
_FULL = 0.97
_BRIEFLY = 1.3  # larger batches are cheaper, so this much may be promised
_MOST_OPENING = 0.75  # leaves room for the messages of the calls that are turned away
_BUSY = 0.3  # under this, new calls whose cost should have shown by now are evidently quiet or short
_BEHIND_S = 0.6  # a lag this long means that audio comes faster than it goes
_LONGEST_QUEUE_S = 1.0  # for the neural model
_SHORTEST_TICK_S, _LONGEST_TICK_S = 0.015, 0.06


class Load:
    def __init__(self, opening_share: float = 0) -> None:
        """A new call takes `opening_share` of the core."""
        self.lag_s = 0.0  # the longest that audio has waited
        self._opening_share, self._promised = opening_share, 0.0
        self._opening = 0.0  # the share that the calls which began lately take together, shown or not
        self._elapsed_s, self._busy_s = _MEMORY_S, 0.0
        self._waited_s = 0.0

    def record(self, elapsed_s: float, busy_s: float, *, lag_s: float = 0, waited_s: float = 0) -> None:
        """One tick. Audio has waited `lag_s` for the engine, and `waited_s` for the neural model."""
        kept = math.exp(-elapsed_s / _MEMORY_S)
        self._elapsed_s, self._busy_s = self._elapsed_s * kept + elapsed_s, self._busy_s * kept + busy_s
        self._promised *= math.exp(-elapsed_s / _SHOWING_S)
        self._opening *= math.exp(-elapsed_s / _OPENING_S)
        self.lag_s, self._waited_s = lag_s, waited_s

    @property
    def share(self) -> float:
        return self._busy_s / self._elapsed_s

    @property
    def tick_s(self) -> float:
        """Quick answers while there is time to spare, and large batches when there is not."""
        return min(max(_LONGEST_TICK_S * (self.share - 0.1) / 0.4, _SHORTEST_TICK_S), _LONGEST_TICK_S)

    @property
    def is_behind(self) -> bool:
        return self.lag_s > _BEHIND_S or self._waited_s > _LONGEST_QUEUE_S

    def admit(self) -> bool:
        share = self.share
        is_rushed = (self._opening if share > _BUSY else self._promised) > _MOST_OPENING
        if self.is_behind or is_rushed or share > _FULL or share + self._promised > _BRIEFLY:
            return False
        self._promised += self._opening_share
        self._opening += self._opening_share
        return True
