"""`speakerd doctor`."""

import asyncio
import contextlib
import stat
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...client import Client, State
from ...config.errors import SpeakerdError, counted
from ...config.loading import load_settings
from ...config.settings import Settings
from ...daemon.feeds import microphone
from ...models.bank.store import Store
from ...models.bank.voiceprints import read_gallery
from ...models.scoring.model import load_model
from ...models.scoring.neural_model import load_neural_model
from ..model.advice import UNCALIBRATED, advice
from ..terminal import say

_PATIENCE_S = 3


def _bank(settings: Settings) -> str:
    model = load_model(settings)
    with Store(settings.bank) as bank:
        gallery, speakers = read_gallery(bank, model), bank.ids()
        if bank.cache.calibrated_models() and not gallery.sites:
            raise SpeakerdError("its calibration is for another model; run `speakerd calibrate` again")
    if isinstance(settings.bank, Path) and settings.bank.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise SpeakerdError(f"others can read the speech in it; run chmod 600 {settings.bank}")
    if not speakers:
        raise SpeakerdError("nobody is enrolled; run `speakerd enroll`")
    for feed, rules in settings.feed.items():
        if rules.group and rules.group not in gallery.groups:
            raise SpeakerdError(
                f"nobody is in {rules.group!r}, the group of feed {feed}; see `speakerd bank group`"
            )
    return f"{counted(len(speakers), 'speaker')} in {bank.name}, model {model.id}"


def _neural_model(settings: Settings) -> str:
    if not (file := settings.neural_file):
        return f"none; {tip}" if (tip := advice(settings)) else "not used"
    return f"CAM++, from {file}" if load_neural_model(file).is_calibrated else f"{file}; {UNCALIBRATED}"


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
        _ = settings.broker_address, settings.twilio_secret
        return "valid"

    if not _check("settings", secrets_are_readable):
        return 1
    settings = load_settings(**flags)
    passed = [
        _check("neural model", partial(_neural_model, settings)),
        _check("bank", partial(_bank, settings)),
        *(_check("microphone", partial(_microphone, device, settings)) for device in settings.mic.values()),
        _check("broker", partial(_broker, settings)) and _check("daemon", partial(_daemon, settings)),
    ]
    return 0 if all(passed) else 1
