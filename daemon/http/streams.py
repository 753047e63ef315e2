"""The API's operations on live streams."""

import asyncio
import contextlib
import uuid
from dataclasses import dataclass, replace
from itertools import islice
from typing import Annotated

from aiohttp import web
from pydantic import Field

from ...config.errors import NotFoundError, UnavailableError
from ...config.messages import Announcement, Claim, Message, State, Verification
from ...config.topics import check_level
from ...models.decisions.outbox import Address
from ..feeds.rtp import RtpFeed
from ..streams import Streams
from .operations import Call, NoQuery, Operation
from .verdicts import Latest, Verdicts

_MOST_WAITING = 1500
_FIRST_ANSWER_S = 2  # is allowed even with no wait, since the answer comes from the next tick


@dataclass(frozen=True)
class Listing(NoQuery):
    feed: str | None = None
    limit: Annotated[int, Field(ge=1, le=5000)] = 5000


@dataclass(frozen=True)
class Wait(NoQuery):
    wait: Annotated[float, Field(ge=0, le=120)] = 0


@dataclass(frozen=True)
class Search(NoQuery):
    search: str = ""
    limit: Annotated[int, Field(ge=1, le=200)] = 50


@dataclass(frozen=True)
class Reading:
    """One stream at this moment. The score is the claim's if there is one, and else the turn's."""

    latest: Latest
    is_open: bool
    level_db: float | None = None
    score: float | None = None
    threshold: float | None = None


@dataclass(frozen=True)
class Readings:
    open: int  # streams, whether or not they are shown
    shown: list[Reading]


class _Answer:
    """Follows a stream's messages until one claim on it is settled."""

    def __init__(self, claim: Claim, session: str, *, waits: bool) -> None:
        self._claim, self._session, self._waits = claim, session, waits
        self.verification: Verification | None = None

    def is_settled_by(self, message: Message) -> bool:
        if message.session != self._session:
            return False
        if isinstance(message, State):
            return message.state in ("ended", "refused")
        if not isinstance(message, Verification):
            return False
        if message.request_id != self._claim.request_id:
            if not self.verification:
                return False  # it answers an earlier claim
            # A later one took its place. Its accept counts only if this one asked for no stricter rate.
            if message.claim != self._claim.speaker or self._claim.false_accept_rate:
                return True
        self.verification = message
        return not self._waits or message.final or message.decision in ("accept", "reject", "not_enrolled")


class StreamOperations:
    def __init__(self, streams: Streams, verdicts: Verdicts, rtp: RtpFeed) -> None:
        self._rtp = rtp
        self._streams, self._settings, self._verdicts = streams, streams.settings, verdicts
        self._waiting = 0
        self.operations = [
            Operation("GET /v1/streams", self.list_streams, list[Latest], Listing),
            Operation("GET /v1/streams/{feed}/{stream}", self.get_stream, Latest),
            Operation("POST /v1/streams/{feed}/{stream}/claim", self.claim, Verification, Wait, Claim),
            Operation("POST /v1/streams/{feed}/{stream}/announce", self.announce, body=Announcement),
            Operation("POST /v1/streams/{feed}/{stream}/end", self.end),
            Operation("GET /v1/readings", self.readings, Readings, Search),
        ]

    def _address[Q, B](self, call: Call[Q, B]) -> Address:
        path = call.request.match_info
        address = check_level(path["feed"], "a feed"), check_level(path["stream"], "a stream id")
        if not call.may_see(address[0], self._settings):
            raise NotFoundError("there is no such stream")
        return address

    async def list_streams(self, call: Call[Listing]) -> list[Latest]:
        """The latest messages of each stream: the open ones first, and then those that have lately ended."""
        seen = (each for each in self._verdicts if call.may_see(each.feed, self._settings))
        return list(islice((each for each in seen if call.query.feed in (None, each.feed)), call.query.limit))

    async def get_stream(self, call: Call) -> Latest:
        """One stream's latest messages, for up to ten minutes after its end."""
        if not (latest := self._verdicts.get(self._address(call))):
            raise NotFoundError("there is no such stream")
        return latest

    async def claim(self, call: Call[Wait, Claim]) -> Verification:
        """Makes a claim, and gives its verification as soon as that is settled, or else after the wait."""
        address, wait_s = self._address(call), call.query.wait
        if self._waiting >= _MOST_WAITING:
            raise UnavailableError(f"{_MOST_WAITING} claims are waiting already", cause="busy")
        claim = replace(call.body, request_id=call.body.request_id or uuid.uuid4().hex)
        if not (stream := self._streams.claim(address, claim, "http")):
            raise UnavailableError("the daemon has no room for another stream", cause="overloaded")
        answer = _Answer(claim, stream.session.outbox.session, waits=wait_s > 0)
        self._waiting += 1
        try:
            for patience_s in (wait_s, _FIRST_ANSWER_S):
                if patience_s and not (answer.verification or stream.session.is_finished):
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(patience_s):
                            await self._verdicts.watch(address, answer.is_settled_by)
        finally:
            self._waiting -= 1
        if not answer.verification:
            raise UnavailableError(
                "the claim stands, and waits for the stream's next audio", cause="no_answer_yet"
            )
        return answer.verification

    async def announce(self, call: Call[NoQuery, Announcement]) -> None:
        """Makes an RTP source's packets this stream's, until its end. No group's token may do that."""
        if call.rights.group:  # it could name another tenant's source
            raise web.HTTPForbidden(reason="a group's token may not announce a call")
        self._rtp.announce(self._address(call), call.body, "http")

    async def end(self, call: Call) -> None:
        """Says that the call is over, which makes its decisions final."""
        self._streams.hang_up(self._address(call))

    def _reading(self, latest: Latest) -> Reading:
        if not (stream := self._streams.live.get((latest.feed, latest.stream))):
            return Reading(latest, is_open=False)
        decider = stream.session.decider
        naming = decider.identifier.latest
        scores = decider.verifier.latest if decider.verifier.claim else (naming.score, naming.threshold)
        return Reading(latest, True, stream.level_db, *scores)

    async def readings(self, call: Call[Search]) -> Readings:
        """Levels and scores between messages, for the streams whose id or speaker holds `search`."""
        text, settings = call.query.search.casefold(), self._settings

        def is_wanted(each: Latest) -> bool:
            named, claimed = each.identification, each.verification
            names = (named.speaker if named else None, claimed.claim if claimed else None)
            return call.may_see(each.feed, settings) and (
                not text or text in f"{each.feed}/{each.stream} {' '.join(filter(None, names))}".casefold()
            )

        shown = islice(filter(is_wanted, self._verdicts), call.query.limit)
        return Readings(
            sum(call.may_see(feed, settings) for feed, _ in self._streams.live),
            list(map(self._reading, shown)),
        )
