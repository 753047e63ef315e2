"""A voice assistant's side of Wyoming."""

import asyncio

from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.info import Describe, Info

from .wire import frames


async def dictate(port, recording):
    events = [Transcribe(language="en").event(), AudioStart(16000, 2, 1).event()]
    events += [*(AudioChunk(16000, 2, 1, pcm).event() for pcm in frames(recording, 64)), AudioStop().event()]
    async with AsyncTcpClient("127.0.0.1", port) as wyoming, asyncio.timeout(30):
        await wyoming.write_event(Describe().event())
        assert Info.is_type((await wyoming.read_event()).type)
        for event in events:
            await wyoming.write_event(event)
        return events, Transcript.from_event(await wyoming.read_event()).text
