"""Requests for verdicts over HTTP, while calls run."""

import http.client
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from speakerd.daemon.mqtt.embedded import free_port

from .calls import place_calls
from .material import Material, report

_CALLS, _CLIENTS, _REQUESTS_A_SECOND, _RAMP_S, _ASKING_S = 500, 20, 200, 5, 14
_TOKEN = "only-for-this-benchmark"


def _ask(port: int, client: int, began: float) -> list[float]:
    """Milliseconds from when each request was due, so that one slow answer counts against the next too."""
    connection, delays = http.client.HTTPConnection("127.0.0.1", port), []
    for number in range(client, _ASKING_S * _REQUESTS_A_SECOND, _CLIENTS):
        due = began + number / _REQUESTS_A_SECOND
        time.sleep(max(due - time.monotonic(), 0))
        path = f"/v1/streams/mqtt/{number % _CALLS}"
        connection.request("GET", path, headers={"Authorization": f"Bearer {_TOKEN}"})
        answer = connection.getresponse()
        if b'"verification"' not in answer.read():
            raise SystemExit(f"{path} was answered with {answer.status}")
        delays.append(1000 * (time.monotonic() - due))
    connection.close()
    return delays


def _once(material: Material) -> str:
    port, asked = free_port(), list[Future[list[float]]]()
    with ThreadPoolExecutor(_CLIENTS) as clients:

        def begin() -> None:
            began = time.monotonic() + _RAMP_S + 0.5
            asked.extend(clients.submit(_ask, port, at, began) for at in range(_CLIENTS))

        calls = place_calls(
            material, _CALLS, ramp_s=_RAMP_S, on_start=begin, SPEAKERD_HTTP=port, SPEAKERD_HTTP_TOKEN=_TOKEN
        )
    median, worst = np.percentile([each for client in asked for each in client.result()], [50, 99])
    return f"answered in a median of {median:.0f} ms, p99 {worst:.0f} ms; the calls: {calls}"


def run(material: Material) -> None:
    for _ in range(3):
        report(f"{_REQUESTS_A_SECOND} verdicts a second", _once(replace(material, call_s=20)))
