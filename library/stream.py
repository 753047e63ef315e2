"""One live stream, worked on by the thread that feeds it."""

import math
import time
from collections.abc import Buffer, Callable

import numpy as np

from ..config.errors import SpeakerdError
from ..config.messages import Message, checked_claim
from ..dsp.audio.channels import ChannelChooser
from ..dsp.audio.pcm import AudioFormat
from ..models.decisions.outbox import Address, Publish
from ..models.decisions.presence import LONGEST_PIECE_S
from ..models.streaming.engine import Engine
from ..models.streaming.inbox import Break, End, Inbox
from ..models.streaming.session import Session
from .audio import as_channels
from .loaded import LoadedBank


class Stream:
    """Made by `Bank.stream`. Each method gives the new messages, as the daemon would publish them."""

    def __init__(
        self,
        bank: LoadedBank,
        address: Address,
        source: AudioFormat,
        channel: int | None,
        record: Publish,
        keep: Callable[[tuple[str, bytes] | None], None],
    ) -> None:
        self._record, self._keep = record, keep
        self._bank, self._source, self._channels = bank, source, ChannelChooser(channel)
        self._engine, self._messages = Engine(bank.recent()), list[Message]()
        self._session = Session(address, self._engine.scorer, self._messages.append)
        self._session.announce()
        self._counted_until = time.monotonic()  # the time up to which audio or silence has been counted

    def feed(self, audio: Buffer | np.ndarray) -> list[Message]:
        """Bytes in the stream's encoding, cut anywhere, or an array of samples."""
        inbox = self._open_inbox()
        if isinstance(audio, np.ndarray):
            source, data = self._encode(audio)
        elif isinstance(audio, Buffer):
            source, data = self._source, bytes(audio)
        else:
            inbox.miss(math.inf, "audio_refused")
            raise SpeakerdError(f"feed a stream bytes or a numpy array, not {type(audio).__name__}")
        if data:
            inbox.write(source, data)
            seconds = len(data) / source.sample_bytes / source.rate
            self._counted_until = time.monotonic() + min(seconds, LONGEST_PIECE_S)
        return self._work()

    def _encode(self, array: np.ndarray) -> tuple[AudioFormat, bytes]:
        source = AudioFormat("f32le", self._source.rate)
        try:
            return source, source.encode(self._channels.choose(as_channels(array), source.rate))
        except SpeakerdError as error:
            self._session.inbox.miss(array.size / source.rate, "audio_refused")
            raise SpeakerdError(f"cannot use the array: {error}") from None

    def claim(
        self, speaker: str, request_id: str | None = None, *, false_accept_rate: float | None = None
    ) -> list[Message]:
        """Ask whether the voice is this speaker's. The first answer rests on the speech so far."""
        self._open_inbox().put(checked_claim(speaker, request_id, false_accept_rate))
        return self._work()

    def end_turn(self) -> list[Message]:
        """For a program that knows where an utterance ends: gives that turn's final identification now."""
        self._open_inbox().put(Break())
        return self._work()

    def pause(self) -> list[Message]:
        """End the turn, and do not listen to what is fed until `resume`."""
        self._open_inbox().pause()
        return self._work()

    def resume(self) -> list[Message]:
        self._open_inbox().resume()
        return self._work()

    def lost(self) -> list[Message]:
        """Say that some audio never reached the stream, which withdraws an accept."""
        self._open_inbox().miss(math.inf, "audio_lost")
        return self._work()

    def end(self) -> list[Message]:
        """Gives the final decisions. Ending a stream again gives nothing."""
        if not self._session.inbox.is_closed:
            self._open_inbox().put(End("end"))
        return self._work()

    def _open_inbox(self) -> Inbox:
        """Brings the stream up to date with the bank and the clock, before anything more goes in."""
        if self._session.inbox.is_closed:
            raise SpeakerdError("this stream has ended; open another")
        if (scorer := self._bank.recent()) is not self._engine.scorer:
            self._engine.change_bank(scorer, [self._session])
        if (silence_s := time.monotonic() - self._counted_until) > scorer.settings.turn_silence_s:
            self._session.count_silence(silence_s)
            self._counted_until += silence_s
        return self._session.inbox

    def _work(self) -> list[Message]:
        if not self._session.is_finished:
            self._engine.advance([self._session], patient=True)
            if self._session.is_finished:
                self._keep(self._session.accepted_call)
        messages, self._messages[:] = self._messages[:], []
        for message in messages:
            self._record(message)
        return messages
