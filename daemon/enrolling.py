"""Gathers a speaker's enrolment from live audio: from one call, or from all that is said in a room."""

import asyncio
import contextlib
from collections.abc import Callable

from ..config.errors import NotFoundError, RefusedError, SpeakerdError
from ..config.messages import Enroll
from ..dsp.audio.files import Recording
from ..dsp.recorder import Recorder
from ..dsp.waveform import Block, Listener
from ..models.decisions.outbox import Address
from .recent_audio import RecentAudio
from .stream import Stream
from .streams import Streams


class Gathering:
    """One enrolment that is listening."""

    def __init__(self, command: Enroll, on_progress: Callable[[float], None], *, is_room: bool) -> None:
        self.command, self.recorder, self._is_room = command, Recorder(command.speech_s), is_room
        self._on_progress, self._told_s = on_progress, 0
        self.is_over, self.is_cancelled = asyncio.Event(), False
        self._taps: dict[Stream, Listener] = {}

    def tap(self, stream: Stream | None, heard: list[Block]) -> None:
        take = self.recorder.new_take()

        def listen(block: Block) -> None:
            take(block)
            if (speech_s := self.recorder.speech_s) >= self._told_s + 1 and not self.is_over.is_set():
                self._told_s = int(speech_s)
                self._on_progress(round(speech_s, 2))
            if self.recorder.is_done:
                self.is_over.set()

        for block in heard:
            listen(block)
        if stream:
            self._taps[stream] = listen
            stream.session.listeners.append(listen)
        elif not self._is_room:
            self.is_over.set()

    def on_open(self, stream: Stream) -> None:
        if self._is_room:
            self.tap(stream, [])

    def on_finished(self, stream: Stream) -> None:
        if self._taps.pop(stream, None) and not self._is_room:
            self.is_over.set()

    def untap(self) -> None:
        for stream, listener in self._taps.items():
            stream.session.listeners.remove(listener)
        self._taps.clear()


class Gatherings:
    """At most one for each address."""

    def __init__(self, streams: Streams, recent: RecentAudio) -> None:
        self._streams, self._recent = streams, recent
        self.running: dict[Address, Gathering] = {}
        streams.on_open.append(lambda stream: self._tell(stream, Gathering.on_open))
        streams.on_finished.append(lambda stream: self._tell(stream, Gathering.on_finished))

    def _tell(self, stream: Stream, event: Callable[[Gathering, Stream], None]) -> None:
        if gathering := self.running.get(stream.session.address):
            event(gathering, stream)

    def begin(self, address: Address, command: Enroll, on_progress: Callable[[float], None]) -> Gathering:
        """It listens from this moment, since the audio may be in the very next message."""
        streams = self._streams
        if address in self.running:
            raise RefusedError("that stream is being enrolled already; cancel that first", cause="busy")
        is_room = streams.settings.is_home(address[0]) if command.room is None else command.room
        stream = streams.live.get(address) or streams.ending.get(address)
        session = stream.session.outbox.session if stream else None
        heard = self._recent.heard(address, session) if command.heard else []
        if stream and stream.is_over and not command.heard:
            stream = None  # what it still has to say was said before the command
        # A call's id may be used again by another caller, so a call that is over is not waited for.
        if not (stream or is_room or heard or (not command.heard and (stream := streams.get(address)))):
            raise NotFoundError("that stream has ended, or was refused")
        on_progress(0)
        gathering = self.running[address] = Gathering(command, on_progress, is_room=is_room)
        gathering.tap(stream, heard)
        return gathering

    def cancel(self, address: Address) -> None:
        if not (gathering := self.running.get(address)):
            raise NotFoundError("nobody is being enrolled from that stream")
        gathering.is_cancelled = True
        self.drop(address, gathering)

    def drop(self, address: Address, gathering: Gathering) -> None:
        gathering.is_over.set()
        gathering.untap()
        if self.running.get(address) is gathering:
            del self.running[address]

    async def recordings(self, address: Address, gathering: Gathering) -> list[Recording]:
        """What came before the time ran out counts too, since short pieces add up."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(gathering.is_over.wait(), gathering.command.timeout_s)
        self.drop(address, gathering)
        if gathering.is_cancelled:
            raise RefusedError("the enrolment was cancelled, and nothing was stored", cause="cancelled")
        if not gathering.recorder.speech_s:
            raise SpeakerdError("no speech came before the stream or the time ended", cause="no_speech")
        return gathering.recorder.recordings()
