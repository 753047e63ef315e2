"""A real Home Assistant on loopback, driven as its own front end and satellites drive it."""

import asyncio
import contextlib
import itertools
import json
import shutil
from pathlib import Path

import aiohttp
from wyoming.asr import Transcript
from wyoming.audio import AudioStop
from wyoming.info import AsrModel, AsrProgram, Attribution, Describe, Info
from wyoming.server import AsyncEventHandler, AsyncTcpServer

from .processes import Process, free_port
from .wire import frames

BLUEPRINTS = Path(__file__).parents[2] / "deploy/blueprints"
PATIENCE_S = 120

# Its default integrations would call out to the internet.
_LAUNCH = """
import sys
from homeassistant import __main__, bootstrap
for name in ("DEFAULT_INTEGRATIONS", "CRITICAL_INTEGRATIONS", "DEFAULT_INTEGRATIONS_RECOVERY_MODE"):
    getattr(bootstrap, name).clear()
sys.exit(__main__.main())
"""
_CONFIGURATION = ("api", "websocket_api", "config", "onboarding", "person", "assist_pipeline")
_HTTP = {
    "cors_allowed_origins": [],
    "ip_ban_enabled": False,
    "login_attempts_threshold": -1,
    "ssl_peer_certificate_remote": False,
    "ssl_profile": "modern_v6",
    "use_x_frame_options": True,
    "created_at": "2027-01-01T00:00:00+00:00",
    "error": None,
    "error_message": None,
}


async def eventually(check):
    """Gives the first true result."""
    async with asyncio.timeout(PATIENCE_S):
        while True:
            with contextlib.suppress(aiohttp.ClientError):
                if result := await check():
                    return result
            await asyncio.sleep(0.1)


class ScriptedSpeechToText:
    """A Wyoming service that hears whatever `text` is."""

    def __init__(self):
        self.port, self.text = free_port(), ""

    async def __aenter__(self):
        script, credit = self, Attribution("test", "")
        about = {"attribution": credit, "installed": True, "description": None, "version": None}
        program = AsrProgram(
            name="whisper", models=[AsrModel(name="any", languages=["en"], **about)], **about
        )

        class Handler(AsyncEventHandler):
            async def handle_event(self, event):
                if Describe.is_type(event.type):
                    await self.write_event(Info(asr=[program]).event())
                elif AudioStop.is_type(event.type):
                    await self.write_event(Transcript(script.text).event())
                return True

        self._server = AsyncTcpServer("127.0.0.1", self.port)
        await self._server.start(Handler)
        return self

    async def __aexit__(self, *_):
        await self._server.stop()


class HomeAssistant:
    def __init__(self, python, folder):
        self._python, self.folder, self._port, self._ids = python, folder, free_port(), itertools.count(1)
        self.fired = []  # the data of each `served` event, which the tests' actions fire

    async def __aenter__(self):
        shutil.copytree(BLUEPRINTS, self.folder / "blueprints/automation/speakerd")
        (self.folder / ".storage").mkdir()
        http = {
            "stable": {"server_host": ["127.0.0.1"], "server_port": self._port, **_HTTP},
            "pending": None,
            "yaml_migration_done": True,
        }
        (self.folder / ".storage/http").write_text(
            json.dumps({"version": 3, "minor_version": 2, "key": "http", "data": http})
        )
        (self.folder / "automations.yaml").write_text("[]")
        lines = [*(f"{each}:" for each in _CONFIGURATION), "automation: !include automations.yaml"]
        (self.folder / "configuration.yaml").write_text("\n".join(lines))
        self.process = Process(
            [self._python, "-I", "-c", _LAUNCH, "-c", self.folder, "--skip-pip"], self.folder / "log"
        )
        self._session = aiohttp.ClientSession(f"http://127.0.0.1:{self._port}", raise_for_status=True)
        try:
            await self._sign_in()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        await self._session.close()
        self.process.process.kill()
        self.process.process.wait()
        print(self.process.log[-5000:])

    async def _sign_in(self):
        client = f"http://127.0.0.1:{self._port}/"
        user = {
            "name": "Owner",
            "username": "owner",
            "password": "test",
            "client_id": client,
            "language": "en",
        }
        await eventually(lambda: self.rest("GET", "onboarding"))
        code = (await self.rest("POST", "onboarding/users", user))["auth_code"]
        grant = {"grant_type": "authorization_code", "code": code, "client_id": client}
        token = (await (await self._session.post("/auth/token", data=grant)).json())["access_token"]
        self._session.headers["Authorization"] = f"Bearer {token}"

        async def is_running():
            return (await self.rest("GET", "config"))["state"] == "RUNNING"

        await eventually(is_running)
        self._socket = await self._session.ws_connect("/api/websocket")
        await self._socket.receive()
        await self._socket.send_json({"type": "auth", "access_token": token})
        await self._socket.receive()
        await self.ask("subscribe_events", event_type="served")

    async def rest(self, method, path, body=None):
        async with self._session.request(method, f"/api/{path}", json=body, raise_for_status=False) as answer:
            assert answer.ok or path == "onboarding", await answer.text()
            answer.raise_for_status()
            return await answer.json()

    async def _next(self, number):
        while True:
            message = await self._socket.receive_json(timeout=PATIENCE_S)
            if message.get("event", {}).get("event_type") == "served":
                self.fired.append(message["event"]["data"])
            elif message["id"] == number:
                assert message.get("success", True), message
                return message

    async def ask(self, kind, **fields):
        await self._socket.send_json({"id": (number := next(self._ids)), "type": kind, **fields})
        self._last = number
        return (await self._next(number))["result"]

    async def add_integration(self, name, **answers):
        flow = await self.rest("POST", "config/config_entries/flow", {"handler": name})
        path = f"config/config_entries/flow/{flow['flow_id']}"
        if flow["type"] == "menu":
            await self.rest("POST", path, {"next_step_id": "broker"})
        result = await self.rest("POST", path, answers)
        assert result["type"] == "create_entry", result
        return result["title"]

    async def state(self, entity):
        return next(
            (each["state"] for each in await self.rest("GET", "states") if each["entity_id"] == entity), None
        )

    async def becomes(self, entity, is_wanted):
        async def check():
            return [state] if is_wanted(state := await self.state(entity)) else None

        return (await eventually(check))[0]

    async def automate(self, automations):
        """Each is a blueprint's name and its inputs."""
        used = [
            {"id": str(at), "use_blueprint": {"path": f"speakerd/{name}.yaml", "input": inputs}}
            for at, (name, inputs) in enumerate(automations)
        ]
        (self.folder / "automations.yaml").write_text(json.dumps(used))
        await self.rest("POST", "services/automation/reload")

    async def add_assistant(self, speech_to_text):
        await self.becomes(speech_to_text, bool)
        unused = dict.fromkeys(
            ["tts_engine", "tts_language", "tts_voice", "wake_word_entity", "wake_word_id"]
        )
        languages = dict.fromkeys(["language", "conversation_language", "stt_language"], "en")
        engines = {"conversation_engine": "conversation.home_assistant", "stt_engine": speech_to_text}
        return (
            await self.ask(
                "assist_pipeline/pipeline/create", name=speech_to_text, **engines, **languages, **unused
            )
        )["id"]

    async def request(self, pipeline, device, said):
        """Spoken if it is a recording, and else typed. Gives the run's events by their type."""
        is_typed = isinstance(said, str)
        given = {"text": said} if is_typed else {"sample_rate": 16000, "no_vad": True}
        stages = {"start_stage": "intent" if is_typed else "stt", "end_stage": "intent"}
        await self.ask(
            "assist_pipeline/run",
            pipeline=pipeline,
            input=given,
            **stages,
            **({"device_id": device} if device else {}),
        )
        number, events = self._last, {}
        while "run-end" not in events:
            event = (await self._next(number))["event"]
            events[event["type"]] = event["data"]
            if event["type"] == "stt-start":
                handler = bytes([events["run-start"]["runner_data"]["stt_binary_handler_id"]])
                for piece in [*frames(said, 100), b""]:
                    await self._socket.send_bytes(handler + piece)
        return events
