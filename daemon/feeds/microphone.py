"""The microphone feed."""

import asyncio
import contextlib
import logging
import re
import subprocess
from collections.abc import AsyncGenerator, Callable

import numpy as np

from ...config.errors import SpeakerdError, printable
from ...dsp.audio.pcm import AudioFormat, check_rate
from ..child import child_process
from ..streams import Streams

log = logging.getLogger(__name__)

FEED = "local"
_OPEN_TIMEOUT_S = 15
_STALL_S = 3
_RETRY_S = 2


async def _greeting(output: asyncio.StreamReader, device: str) -> tuple[int, int]:
    """The rate and the number of channels."""
    line = (await asyncio.wait_for(output.readline(), _OPEN_TIMEOUT_S)).decode(errors="replace").strip()
    if not (match := re.fullmatch(r"(\d+) (\d+)", line)):
        reason = line or "PortAudio crashed, as it may where there is no sound device"
        is_missing = "library not found" in line
        hint = (
            "install it (Debian: apt install libportaudio2)"
            if is_missing
            else "`arecord -l` lists the devices"
        )
        raise SpeakerdError(f"cannot open the microphone {device!r}: {reason}; {hint}")
    check_rate(int(match[1]))
    return int(match[1]), int(match[2])


async def listen(device: str, channel: int | None) -> AsyncGenerator[tuple[AudioFormat, bytes]]:
    """One channel's audio as it is captured. Raises SpeakerdError if the device will not open, or stops."""
    channel, rest = channel or 1, b""
    # ALSA reports every device that it probes on standard error.
    capturing = child_process(f"{__package__}.capture", device, str(channel), stderr=subprocess.DEVNULL)
    try:
        async with capturing as child:
            assert child.stdout
            rate, channels = await _greeting(child.stdout, device)
            if channel > channels:
                raise SpeakerdError(f"the microphone {device!r} has no channel {channel}")
            while True:
                async with asyncio.timeout(_STALL_S):
                    data = await child.stdout.read(1 << 16)
                if not data:
                    raise SpeakerdError(f"the microphone {device!r} was lost")
                data = rest + data
                whole = len(data) - len(data) % (2 * channels)
                samples, rest = np.frombuffer(data, "<i2", whole // 2), data[whole:]
                yield AudioFormat("s16le", rate), samples[channel - 1 :: channels].tobytes()
    except TimeoutError:
        raise SpeakerdError(f"the microphone {device!r} gives no audio") from None


async def feed_microphone(
    room: str, device: str, streams: Streams, set_available: Callable[[bool], None]
) -> None:
    """Until cancelled, opening the device again whenever it fails."""
    address, reported = (FEED, room), "not opened yet"
    while True:
        try:
            async with contextlib.aclosing(listen(device, streams.settings.rules(FEED).channel)) as pieces:
                async for source, data in pieces:
                    if reported:
                        log.info("%s", printable(f"listening to the microphone {device!r}"))
                        set_available(True)
                        reported = ""
                    if stream := streams.get(address):
                        stream.transport = "connection"
                        stream.write(source, data)
        except SpeakerdError as error:
            if str(error) != reported:
                log.warning("%s; retrying", printable(str(error)))
                set_available(False)
            reported = str(error)
        if stream := streams.live.get(address):
            streams.end(stream, "microphone_lost")
        await asyncio.sleep(_RETRY_S)
