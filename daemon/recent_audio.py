"""The streams' latest speech, in memory only, so that it can still be enrolled. It is off by default."""

import asyncio
import time
from collections import deque
from typing import NamedTuple

from ..config.errors import NotFoundError, RefusedError
from ..config.messages import Identification, Message
from ..config.settings import Settings
from ..dsp.types import BLOCK_FRAMES, FRAMES_PER_SECOND
from ..dsp.waveform import MARGIN_BLOCKS, Block, NearSpeech
from ..models.decisions.outbox import Address
from .stream import Stream

_BLOCK_OVERHEAD = 300  # bytes, beside the audio
_SWEEP_S = 0.5
_MOST_TURNS = 20_000


class _Kept(NamedTuple):
    time: float
    address: Address
    session: str
    block: Block


class RecentAudio:
    def __init__(self, settings: Settings) -> None:
        self._lifetime_s, self._most_bytes = settings.recent_audio_s, settings.recent_audio_mb * 1e6
        self._kept, self._bytes = deque[_Kept](), 0
        self._turns = deque[tuple[float, Identification]](maxlen=_MOST_TURNS)

    def on_open(self, stream: Stream) -> None:
        address, session = stream.session.address, stream.session.outbox.session

        def keep(block: Block) -> None:
            self._kept.append(_Kept(time.monotonic(), address, session, block))
            self._bytes += len(block.data) + _BLOCK_OVERHEAD
            while self._bytes > self._most_bytes:
                self._drop_oldest()

        if self._lifetime_s:
            stream.session.listeners.append(NearSpeech(keep))

    def on_message(self, message: Message) -> None:
        if self._lifetime_s and isinstance(message, Identification) and message.final and message.speech_s:
            self._turns.append((time.monotonic(), message))

    def _drop_oldest(self) -> None:
        self._bytes -= len(self._kept.popleft().block.data) + _BLOCK_OVERHEAD

    def _sweep(self) -> None:
        oldest = time.monotonic() - self._lifetime_s
        while self._kept and self._kept[0].time < oldest:
            self._drop_oldest()
        while self._turns and self._turns[0][0] < oldest:
            self._turns.popleft()

    async def keep_sweeping(self) -> None:
        while self._lifetime_s:
            await asyncio.sleep(_SWEEP_S)
            self._sweep()
        await asyncio.Event().wait()

    def _check_is_on(self) -> None:
        self._sweep()
        if not self._lifetime_s:
            raise RefusedError("no audio is kept; set recent_audio_s", cause="no_recent_audio")

    def heard(self, address: Address, session: str | None) -> list[Block]:
        """All that is kept of one session, or with None of the latest under that address."""
        self._check_is_on()
        own = [each for each in self._kept if each.address == address]
        return [each.block for each in own if each.session == (session or own[-1].session)]

    def turn(self, address: Address, session: str | None, number: int | None) -> list[Block]:
        self._check_is_on()
        for _, turn in reversed(self._turns):
            if (
                (turn.feed, turn.stream) == address
                and session in (None, turn.session)
                and number in (None, turn.turn)
            ):
                start, end = (round(each * FRAMES_PER_SECOND) for each in (turn.start_s, turn.end_s))
                reach = MARGIN_BLOCKS * BLOCK_FRAMES
                # Speech just outside the turn may be another person's, and only silence is taken there.
                blocks = [
                    each
                    for each in self.heard(address, turn.session)
                    if start <= each.position < end
                    or (not each.speech_frames and start - reach <= each.position < end + reach)
                ]
                if blocks:
                    return blocks
                break
        raise NotFoundError("that turn is not kept any more, or has not ended yet")
