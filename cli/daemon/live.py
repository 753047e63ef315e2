"""`speakerd replay` and `speakerd watch`."""

import asyncio
import contextlib
import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...client import Client, Message, SpeakerdError, State
from ...config.messages import speaker_id
from ...config.settings import Settings
from ...dsp.audio.files import Recording, expand_folders, read_recording
from ..board import live_board, print_json, print_line
from ..terminal import complain

_PATIENCE_S = 10
_AT_ONCE = 16


@dataclass(frozen=True)
class Call:
    stream: str
    recording: Recording | Path
    claim: str | None = None
    channel: int | None = None


async def place_calls(
    calls: Sequence[Call], client: Client, feed: str, speed: float, show: Callable[[Message], None]
) -> int:
    """Play them side by side until the daemon has ended each. Gives the number that failed."""
    states = {call.stream: asyncio.Queue[State]() for call in calls}
    lines = asyncio.Semaphore(_AT_ONCE)

    async def relay() -> None:
        async for message in client.messages():
            if message.stream in states:
                show(message)
                if isinstance(message, State) and message.state != "dropped":
                    states[message.stream].put_nowait(message)

    async def next_state(call: Call) -> str:
        try:
            return (await asyncio.wait_for(states[call.stream].get(), _PATIENCE_S)).state
        except TimeoutError:
            raise SpeakerdError(f"no daemon answers on {client.broker}; is `speakerd run` running?") from None

    async def place(call: Call) -> bool:
        async with lines:
            try:
                audio = call.recording
                recording = (
                    audio
                    if isinstance(audio, Recording)
                    else await asyncio.to_thread(read_recording, audio, call.channel)
                )
            except SpeakerdError as error:
                complain(error)
                return False
            async with client.stream(feed, call.stream) as stream:
                await (stream.claim(call.claim) if call.claim else stream.send(b"", str(recording.format)))
                if await next_state(call) != "started":
                    return False
                await stream.play(recording, speed)
            return await next_state(call) == "ended"

    await client.subscribe(feed)
    try:
        async with asyncio.TaskGroup() as group:
            relaying = group.create_task(relay())
            placed = await asyncio.gather(*[group.create_task(place(call)) for call in calls])
            relaying.cancel()
    except* SpeakerdError as errors:
        raise errors.exceptions[0] from None
    return placed.count(False)


def replay_files(
    paths: Sequence[Path],
    claim: str | None,
    speed: float,
    feed: str,
    channel: int | None,
    settings: Settings,
    *,
    as_json: bool,
) -> int:
    claimed = None if claim is None else speaker_id(claim)
    calls = [
        Call(re.sub(r"[^\w.-]", "_", file.stem[:60]) + f"-{uuid.uuid4().hex[:6]}", file, claimed, channel)
        for file in expand_folders(paths)
    ]

    async def replay() -> int:
        async with Client(settings.broker_address, settings.prefix) as client:
            return await place_calls(calls, client, feed, speed, print_json if as_json else print_line)

    return 2 if asyncio.run(replay()) else 0


def watch_decisions(settings: Settings, *, as_json: bool) -> None:
    async def watch() -> None:
        async with Client(settings.broker_address, settings.prefix) as client:
            await client.subscribe()
            complain(f"watching {client.broker}; Ctrl-C stops")
            with contextlib.nullcontext(print_json) if as_json else live_board() as show:
                async for message in client.messages():
                    show(message)

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(watch())
