"""The microphone feed."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import AsyncGenerator

from ..config.errors import SpeakerdError
from ..dsp.pcm import AudioFormat
from .streams import Streams

log = logging.getLogger(__name__)

ADDRESS = ("local", "mic")
_OPEN_TIMEOUT_S = 15
_STALL_S = 3
_RETRY_S = 2


async def listen(device: str) -> AsyncGenerator[tuple[AudioFormat, bytes], None]:
    """Audio as it is captured. Raises SpeakerdError when the device cannot be opened or stops."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", f"{__package__}.capture", device),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,  # ALSA reports every device that it probes
    )
    assert child.stdout
    try:
        greeting = (
            (await asyncio.wait_for(child.stdout.readline(), _OPEN_TIMEOUT_S))
            .decode(errors="replace")
            .strip()
        )
        if not greeting.isdecimal():
            hint = (
                "; install it (Debian: apt install libportaudio2)" if "library not found" in greeting else ""
            )
            raise SpeakerdError(f"cannot open the microphone {device!r}: {greeting}{hint}")
        source = AudioFormat("s16le", int(greeting))
        while True:
            async with asyncio.timeout(_STALL_S):
                data = await child.stdout.read(1 << 16)
            if not data:
                raise SpeakerdError(f"the microphone {device!r} was lost")
            yield source, data
    except TimeoutError:
        raise SpeakerdError(f"the microphone {device!r} gives no audio") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.kill()
        await child.communicate()


async def feed_microphone(device: str, streams: Streams) -> None:
    """Until cancelled, opening the device again whenever it fails."""
    reported = ""
    while True:
        try:
            async with contextlib.aclosing(listen(device)) as pieces:
                async for source, data in pieces:
                    streams.audio(ADDRESS, source, data)
                    reported = ""
        except SpeakerdError as error:
            if str(error) != reported:
                log.warning("%s; retrying", error)
            reported = str(error)
        streams.end(ADDRESS, "microphone_lost")
        await asyncio.sleep(_RETRY_S)
