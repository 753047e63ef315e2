"""`speakerd demo`: the real daemon and the embedded broker, on synthetic voices."""

import asyncio
import contextlib
import secrets
import tempfile
import threading
import webbrowser
from pathlib import Path

import numpy as np
import uvloop
from pydantic import SecretStr

from ...client import Client
from ...config.settings import Endpoint, Settings
from ...daemon.mqtt.embedded import free_port
from ...daemon.service import Service, load_engine
from ...dsp import degrade
from ...dsp.audio.files import Recording, read_recording
from ...dsp.types import NARROW_RATE
from ...library.bank import Bank
from ...models.scoring.neural_model import VOICES
from ..board import live_board
from ..files.enroll import enroll_speakers
from ..terminal import say
from .live import Call, place_calls

ENROLLED = ("awb", "rms", "slt")
_BETWEEN_CALLS_S = 3


def _call(stream: str, voice: str, claim: str | None = None, snr_db: float | None = None) -> Call:
    recording = read_recording(VOICES / f"{voice}-call.opus")
    samples = recording.samples
    if snr_db is not None:
        samples = degrade.add_noise(
            samples, recording.rate, degrade.white_noise(len(samples), np.random.default_rng(0)), snr_db
        )
    return Call(stream, Recording(degrade.telephone(samples, recording.rate), NARROW_RATE, "mulaw"), claim)


async def _play(settings: Settings) -> None:
    calls = [
        _call("slt-claims-slt", "slt", claim="slt"),
        _call("rms-in-noise", "rms", snr_db=10),
        _call("stranger", "kal16"),
        _call("awb-claims-slt", "awb", claim="slt"),
    ]
    stop, service = asyncio.Event(), Service(settings, load_engine(settings))
    daemon = asyncio.create_task(service.serve(stop))
    daemon.add_done_callback(lambda _: service.ready.set())  # its error is raised below
    try:
        await service.ready.wait()
        say(f"The daemon is on the embedded broker, {settings.broker_address}. Four μ-law calls begin:")
        async with Client(settings.broker_address) as client:
            if settings.http_admin_token:
                url = f"http://{settings.http}/#token={settings.http_admin_token.get_secret_value()}"
                say(f"Watch them at {url} until you press Ctrl-C.")
                threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
                while True:
                    await place_calls(calls, client, "demo", 1, lambda _: None)
                    await asyncio.sleep(_BETWEEN_CALLS_S)
            with live_board() as show:
                await place_calls(calls, client, "demo", 1, show)
    finally:
        stop.set()
        await daemon


def run_demo(*, on_the_web: bool) -> None:
    say("The voices are synthetic and the telephone line is simulated: this is no measure of accuracy.")
    with tempfile.TemporaryDirectory() as folder:
        # Not validated from the environment, so that the user's own bank and broker are never touched.
        settings = Settings.model_construct(bank=Path(folder) / "bank.sqlite", embedded_port=free_port())
        if on_the_web:
            page = {
                "http": Endpoint("127.0.0.1", free_port()),
                "http_admin_token": SecretStr(secrets.token_hex(16)),
            }
            settings = settings.model_copy(update=page | {"recent_audio_s": 60})
        with Bank(settings, interface="demo") as bank:
            enroll_speakers(bank, {voice: [VOICES / f"{voice}-enrol.opus"] for voice in ENROLLED})
        with contextlib.suppress(KeyboardInterrupt):
            uvloop.run(_play(settings))
    say("Next, with your own voice: speakerd enroll NAME --mic, then speakerd run --mic and speakerd watch.")
