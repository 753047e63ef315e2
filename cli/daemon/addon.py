"""`speakerd addon`: the daemon as a Home Assistant add-on, set up from its options and the Supervisor."""

import json
import logging
import os
import pwd
import secrets
import socket
import threading
import time
import urllib.request
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...config.errors import SpeakerdError, UnavailableError
from ...config.loading import load_settings
from ...config.settings import Settings, installed_neural_model
from ...config.text import read_text
from ...daemon.logs import set_up_logging
from ...models.scoring import installation
from .run import run_daemon

log = logging.getLogger(__name__)

_PATIENCE_S = 10
_START_PATIENCE_S = 600  # voiceprints may have to be made first


class Supervisor:
    def __init__(self, url: str) -> None:
        self._url, self._token = url, os.environ.get("SUPERVISOR_TOKEN", "")

    def ask(self, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        try:
            with urllib.request.urlopen(
                urllib.request.Request(f"{self._url}/{path}", data, headers), timeout=_PATIENCE_S
            ) as answer:
                return json.load(answer)["data"]
        except (OSError, ValueError, KeyError) as error:
            raise UnavailableError(f"the Supervisor did not give {path}: {error}") from None

    def broker(self) -> str:
        try:
            mqtt = self.ask("services/mqtt")
        except SpeakerdError as error:
            raise error.within("install and start the Mosquitto broker add-on") from None
        user, password = (quote(mqtt.get(each, ""), safe="") for each in ("username", "password"))
        scheme, login = "mqtts" if mqtt.get("ssl") else "mqtt", f"{user}:{password}@" if user else ""
        return f"{scheme}://{login}{mqtt['host']}:{mqtt['port']}"


def _become(user: str, data: Path) -> None:
    """The Supervisor's folder belongs to root, which is needed for nothing else."""
    account = pwd.getpwnam(user)
    for path in (data, *data.rglob("*")):
        os.lchown(path, account.pw_uid, account.pw_gid)
    os.setgroups([])
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)


def _neural_model(*, is_wanted: bool) -> Path | str:
    try:
        if is_wanted and not installed_neural_model().is_file():
            installation.install(None)
    except SpeakerdError as error:
        log.warning("%s; carrying on without the neural model", error)
        return "off"
    return installed_neural_model() if is_wanted else "off"


def _announce(supervisor: Supervisor, settings: Settings) -> None:
    """The Supervisor keeps one announcement for an add-on's service, so only the first room has it."""
    uris = {
        room: f"tcp://{socket.gethostname()}:{each.listen.port}" for room, each in settings.wyoming.items()
    }
    for room, uri in uris.items():
        log.info("the room %s is at %s", room, uri)
    first = next(iter(settings.wyoming.values())).listen
    for _ in range(_START_PATIENCE_S):  # Home Assistant connects as soon as it is told
        with socket.socket() as probe:
            if probe.connect_ex((first.host, first.port)) == 0:
                break
        time.sleep(1)
    try:
        supervisor.ask("discovery", {"service": "wyoming", "config": {"uri": next(iter(uris.values()))}})
    except SpeakerdError as error:
        log.warning("%s; add the Wyoming integration by hand", error)


def run_addon(
    data: Path, supervisor_url: str, supervisor_address: str, host: str, page_port: int, user: str | None
) -> int:
    set_up_logging()
    options, supervisor = (
        json.loads(read_text(data / "options.json", "the options")),
        Supervisor(supervisor_url),
    )
    if user:
        _become(user, data)
    os.environ["XDG_DATA_HOME"] = os.environ["HOME"] = str(data)
    proxy = {"upstream": options["speech_to_text"]} | {
        key: options[key] for key in ("tag_speaker", "only_enrolled")
    }
    settings = load_settings(
        bank=data / "bank.sqlite",
        broker=supervisor.broker(),
        neural_model=_neural_model(is_wanted=options["neural_model"]),
        home_assistant=True,
        admin_commands=options["allow_enrolment"],
        recent_audio_s=options["recent_audio_s"],
        wyoming={room["name"]: proxy | {"listen": f"{host}:{room['port']}"} for room in options["rooms"]},
        http=f"{host}:{page_port}",
        http_ingress_from=supervisor_address,
        http_token=secrets.token_hex(24),  # which nobody is told, so that only the Supervisor gets in
    )
    if settings.wyoming:
        threading.Thread(target=_announce, args=[supervisor, settings], daemon=True).start()
    return run_daemon(settings)
