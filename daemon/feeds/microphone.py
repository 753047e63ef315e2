"""The microphone feed."""

import asyncio
import contextlib
import logging
import re
import sys
from collections.abc import AsyncGenerator, Callable

import numpy as np

from ...config.errors import SpeakerdError, printable
from ...dsp.pcm import AudioFormat, check_rate
from ..streams import Streams

log = logging.getLogger(__name__)

FEED = "local"
_OPEN_TIMEOUT_S = 15
_STALL_S = 3
_RETRY_S = 2


async def listen(device: str, channel: int | None) -> AsyncGenerator[tuple[AudioFormat, bytes], None]:
    """One channel's audio as it is captured. Raises SpeakerdError if the device will not open, or stops."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", f"{__package__}.capture", device, str(channel or 1)),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,  # ALSA reports every device that it probes
    )
    assert child.stdout
    try:
        greeting = (await asyncio.wait_for(child.stdout.readline(), _OPEN_TIMEOUT_S)).decode(errors="replace")
        if not (match := re.fullmatch(r"(\d+) (\d+)\n", greeting)):
            hint = "; install it (Debian: apt install libportaudio2)" * ("library not found" in greeting)
            raise SpeakerdError(f"cannot open the microphone {device!r}: {greeting.strip()}{hint}")
        source, channels, rest = AudioFormat("s16le", int(match[1])), int(match[2]), b""
        check_rate(source.rate)
        if (channel or 1) > channels:
            raise SpeakerdError(f"the microphone {device!r} has no channel {channel}")
        while True:
            async with asyncio.timeout(_STALL_S):
                data = await child.stdout.read(1 << 16)
            if not data:
                raise SpeakerdError(f"the microphone {device!r} was lost")
            data = rest + data
            whole = len(data) - len(data) % (2 * channels)
            rest = data[whole:]
            yield source, np.frombuffer(data, "<i2", whole // 2)[(channel or 1) - 1 :: channels].tobytes()
    except TimeoutError:
        raise SpeakerdError(f"the microphone {device!r} gives no audio") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.kill()
        await child.communicate()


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
                        stream.write(source, data)
        except SpeakerdError as error:
            if str(error) != reported:
                log.warning("%s; retrying", printable(str(error)))
                set_available(False)
            reported = str(error)
        if stream := streams.live.get(address):
            streams.end(stream, "microphone_lost")
        await asyncio.sleep(_RETRY_S)
