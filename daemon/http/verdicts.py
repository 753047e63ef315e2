"""The latest messages of each stream, for those who ask after the fact or wait for an answer."""

import asyncio
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass

from ...config.messages import Identification, Message, State, Verification, WatchlistMatch
from ...models.decisions.outbox import Address

_KEPT_S = 600  # after a stream's end
_MOST_ENDED = 20_000


@dataclass
class Latest:
    feed: str
    stream: str
    state: State | None = None
    identification: Identification | None = None
    verification: Verification | None = None
    watchlist: WatchlistMatch | None = None


class Verdicts:
    def __init__(self) -> None:
        self._open: dict[Address, Latest] = {}
        self._ended: OrderedDict[Address, tuple[float, Latest]] = OrderedDict()
        self._watchers = defaultdict[Address, list[Callable[[Message], None]]](list)

    def on_message(self, message: Message) -> None:
        address = (message.feed, message.stream)
        if isinstance(message, State) and message.state == "started":
            self._ended.pop(address, None)
            self._open[address] = Latest(*address)
        if latest := self._open.get(address):
            setattr(latest, message.kind, message)
        if isinstance(message, State) and message.state in ("ended", "refused"):
            self._end(address, message)
        for watch in self._watchers.get(address, ()):
            watch(message)

    def _end(self, address: Address, state: State) -> None:
        # A late packet of a call that has ended is refused too, and must not hide that call's verdict.
        # A new call that is turned away must, or it would seem to have the last one's.
        is_stray = address in self._ended and state.reason not in ("overloaded", "max_streams")
        if not is_stray:
            self._ended.pop(address, None)
            self._ended[address] = (
                time.monotonic(),
                self._open.pop(address, Latest(*address, state)),
            )
        self._forget_old()

    def _forget_old(self) -> None:
        oldest = time.monotonic() - _KEPT_S
        while self._ended and (
            len(self._ended) > _MOST_ENDED or next(iter(self._ended.values()))[0] < oldest
        ):
            self._ended.popitem(last=False)

    def get(self, address: Address) -> Latest | None:
        self._forget_old()
        return self._open.get(address) or (self._ended[address][1] if address in self._ended else None)

    def __iter__(self) -> Iterator[Latest]:
        """The open streams, and then those that have ended; each the newest first."""
        self._forget_old()
        yield from reversed(self._open.values())
        yield from (latest for _, latest in reversed(self._ended.values()))

    def keep_only(self, enrolled: Set[str]) -> None:
        """Drops the messages that name someone who has left the bank."""
        allowed = {None, *enrolled}
        for latest in self:
            named, claimed = latest.identification, latest.verification
            if latest.watchlist and latest.watchlist.speaker not in allowed:
                latest.watchlist = None
            if named and not {named.candidate, named.runner_up and named.runner_up.speaker} <= allowed:
                latest.identification = None
            if (
                claimed
                and claimed.decision != "not_enrolled"
                and not {claimed.claim, claimed.candidate} <= allowed
            ):
                latest.verification = None

    async def watch(self, address: Address, is_done: Callable[[Message], bool]) -> None:
        """Shows each later message of the stream to `is_done`, until that says yes."""
        done = asyncio.Event()

        def show(message: Message) -> None:
            if not done.is_set() and is_done(message):
                done.set()

        self._watchers[address].append(show)
        try:
            await done.wait()
        finally:
            self._watchers[address].remove(show)
            if not self._watchers[address]:
                del self._watchers[address]
