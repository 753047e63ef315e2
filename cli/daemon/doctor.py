"""`speakerd doctor`."""

import asyncio
import contextlib
import time
import uuid
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from ...client import Client, State
from ...config.errors import SpeakerdError
from ...config.loading import load_settings
from ...config.settings import Settings
from ...daemon.feeds import microphone
from ...library.health import describe_bank, describe_neural_model
from ...models.bank.store import Store
from ...models.bank.voiceprints import read_gallery
from ...models.scoring.model import Model, load_model
from ..terminal import say

_PATIENCE_S = 3


def _bank(settings: Settings, model: Callable[[], Model]) -> str:
    with Store(settings.bank) as bank:
        return describe_bank(settings, model(), read_gallery(bank, model()))


async def _microphone(device: str, settings: Settings) -> str:
    heard = b""
    try:
        async with contextlib.aclosing(
            microphone.listen(device, settings.rules(microphone.FEED).channel)
        ) as pieces:
            async for source, data in pieces:
                if len(heard := heard + data) >= source.rate * source.sample_bytes:
                    break
    except SpeakerdError as error:
        raise SpeakerdError(f"{error}; a running daemon may hold it") from None
    if not (peak := np.abs(source.decode(heard)).max()):
        raise SpeakerdError(f"{device!r} gives only silence; unmute it, for example in alsamixer")
    return f"{device!r} at {source.rate} Hz, peak {20 * np.log10(peak):.0f} dB"


async def _broker(settings: Settings) -> str:
    async with Client(settings.broker_address, settings.prefix) as client:
        return f"connected to {client.broker}"


async def _daemon(settings: Settings) -> str:
    async with Client(settings.broker_address, settings.prefix) as client:
        stream = client.stream(
            settings.feeds[0] if settings.feeds else "doctor", f"doctor-{uuid.uuid4().hex[:6]}"
        )
        await client.subscribe(stream.feed, stream.name)
        began = time.monotonic()
        async with stream:
            await stream.send(b"")
            try:
                answer = await asyncio.wait_for(anext(client.messages()), _PATIENCE_S)
            except TimeoutError:
                raise SpeakerdError(
                    f"none answers on {settings.prefix}/in/{stream.feed}; start `speakerd run`; check the "
                    "prefix, and that the access list lets this user publish there and read the answer"
                ) from None
            if isinstance(answer, State) and answer.state == "refused":
                raise SpeakerdError(f"it refuses streams ({answer.reason}); run more instances")
            return f"answered through the broker in {(time.monotonic() - began) * 1000:.0f} ms"


def _check(name: str, check: Callable[[], Any]) -> bool:
    try:
        found = check()
        say(f"ok    {name}: {asyncio.run(found) if asyncio.iscoroutine(found) else found}")
    except SpeakerdError as error:
        say(f"MEND  {name}: {error}")
        return False
    return True


def examine(flags: dict[str, Any]) -> int:
    def secrets_are_readable() -> str:
        settings = load_settings(**flags)
        _ = settings.broker_address, settings.twilio_secret, settings.http_secrets
        return "valid"

    if not _check("settings", secrets_are_readable):
        return 1
    settings = load_settings(**flags)
    model = cache(partial(load_model, settings))
    passed = [
        _check("neural model", lambda: describe_neural_model(settings, model())),
        _check("bank", partial(_bank, settings, model)),
        *(_check("microphone", partial(_microphone, device, settings)) for device in settings.mic.values()),
        _check("broker", partial(_broker, settings)) and _check("daemon", partial(_daemon, settings)),
    ]
    return 0 if all(passed) else 1
