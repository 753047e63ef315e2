"""Paced calls of 20 ms messages, each with a claim, to the daemon as its own process on one core."""

import contextlib
import gc
import resource
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from speakerd.config.messages import Claim, to_json
from speakerd.daemon.mqtt import packets
from speakerd.daemon.mqtt.embedded import free_port
from speakerd.models.streaming.files import recognise

from .material import Material, report
from .rig import connection, daemon, mosquitto, stolen_s, subscriber, wait_for
from .wires import MQTT, MQTT_100_MS, Wire

_LOOK_AHEAD_FRAMES = 5  # a decision on the audio up to end_s is settled by the 100 ms after it

type Line = tuple[str, Callable[[bytes], Any] | None]  # the stream's id, and how to send on it if not by MQTT


@dataclass(frozen=True)
class Outcome:
    calls: int
    whole: int  # calls whose final verification is that of their audio as a file
    refused: int
    dropped: int  # of those, after they had been let in
    cpu: float
    stolen: float  # the share of the time that a virtual machine lost to its host
    latencies_ms: np.ndarray
    megabytes: float

    def __str__(self) -> str:
        median, worst = np.percentile(self.latencies_ms, [50, 99])
        latency = f"median {median:.0f} ms, p99 {worst:.0f} ms"
        cost = f"{self.cpu:.0%} of a core ({self.stolen:.1%} stolen)"
        return f"{self.whole} whole, {self.refused} refused ({self.dropped} in mid-call), {cost}, {latency}"


def _line(wire: Wire, index: int, port: int, stack: contextlib.ExitStack) -> Line:
    if not wire.greet:
        return str(index), None
    line = stack.enter_context(socket.socket(type=wire.kind))
    line.connect(("127.0.0.1", port))
    if wire.kind == socket.SOCK_STREAM:
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return wire.greet(line, index), line.sendall


def _messages(wire: Wire, audio: bytes) -> list[bytes]:
    size = 160 * wire.frames
    return [wire.pack(at, audio[size * at : size * (at + 1)]) for at in range(len(audio) // size)]


def place_calls(
    material: Material,
    count: int,
    speakers: int = 100,
    recogniser: str = "adapted",
    wire: Wire = MQTT,
    ramp_s: int = 5,
    *,
    on_start: Callable[[], None] = lambda: None,
    **variables: Any,
) -> Outcome:
    """The calls begin over `ramp_s`."""
    call_ticks, ramp_ticks = 50 * material.call_s, 50 * ramp_s
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    scorer = material.engine(speakers, recogniser).scorer
    callers, port = len(material.calls), free_port()
    expected = [
        recognise([material.recording(at)], scorer, claim=Claim(name))[0].verification
        for at, (name, _) in enumerate(material.calls)
    ]
    audio = [_messages(wire, data) for _, data in material.calls]
    heard: list[tuple[float, dict[str, Any]]] = []
    variables |= {f"SPEAKERD_{wire.setting.upper()}": port if wire.greet else True} if wire.setting else {}
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(mosquitto(material.folder))
        process = stack.enter_context(daemon(scorer.settings, broker, **variables))
        stack.enter_context(subscriber(broker, lambda *each: heard.append(each)))
        raw = stack.enter_context(connection(broker))
        lines = [_line(wire, at, port, stack) for at in range(count)]
        starts = [at * ramp_ticks // count for at in range(count)]
        by_broker = [bytearray() for _ in range(ramp_ticks + call_ticks + 10)]
        for at, ((name, send), start) in enumerate(zip(lines, starts, strict=True)):
            topic = f"speakerd/in/{wire.feed}/{name}"
            by_broker[start] += packets.publish(
                f"{topic}/claim", to_json(Claim(material.calls[at % callers][0]))
            )
            header = packets.publish(wire.topic.format(name), audio[0][0]).removesuffix(audio[0][0])
            for number, data in enumerate(() if send else audio[at % callers], 1):
                by_broker[start + number * wire.frames - 1] += header + data
            by_broker[start + call_ticks + 9] += packets.publish(f"{topic}/end", b"")
        direct = [(send, audio[at % callers], starts[at]) for at, (_, send) in enumerate(lines) if send]

        gc.disable()
        on_start()
        stolen_before_s = stolen_s()
        began, sent_at, cpu_s = time.monotonic(), [], {}
        for tick, due in enumerate(by_broker):
            time.sleep(max(began + tick / 50 - time.monotonic(), 0))
            sent_at.append(began + tick / 50)  # when it was due, so that a generator that falls behind counts
            raw.sendall(due)
            for send, frames, start in direct:
                if 0 <= tick - start < call_ticks:
                    send(frames[tick - start])
            if tick in (ramp_ticks, call_ticks):
                cpu_s[tick] = process.cpu_s()
        wait_for(
            lambda: len({m["stream"] for _, m in heard if m.get("state") in ("ended", "refused")}) == count,
            10,
        )
        gc.enable()
        megabytes = process.megabytes()
        stolen = (stolen_s() - stolen_before_s) / (time.monotonic() - began)

    numbers = {name: at for at, (name, _) in enumerate(lines)}
    refused = {message["stream"] for _, message in heard if message.get("state") == "refused"}
    # A refused call is barred for only a minute, so its last moments may start a stream. That is no drop.
    first_states = {
        message["stream"]: message["state"] for _, message in reversed(heard) if "state" in message
    }
    dropped = sum(first_states[each] == "started" for each in refused)
    whole, latencies = 0, []
    for came_at, message in heard:
        at = numbers[message["stream"]]
        if "turn" in message and not message["final"] and message["end_s"] < material.call_s - 0.2:
            settling = starts[at] + round(message["end_s"] * 50) + _LOOK_AHEAD_FRAMES - 1
            latencies += [1000 * (came_at - sent_at[settling])] * (message["stream"] not in refused)
        elif "claim" in message and message["final"]:
            wanted = expected[at % callers]
            whole += (message["decision"], message["speech_s"]) == (wanted.decision, wanted.speech_s)
    cpu = abs(cpu_s[call_ticks] - cpu_s[ramp_ticks]) / abs(call_ticks - ramp_ticks) * 50
    return Outcome(count, whole, len(refused), dropped, cpu, stolen, np.array(latencies), megabytes)


def run(material: Material) -> None:
    short, long = replace(material, call_s=20), replace(material, call_s=60)
    for count in (10, 100, 500, 1000, 1000, 1000):
        report(f"{count} calls of 20 s, in 20 ms messages", str(place_calls(short, count)))
    # From here in longer messages, since the broker's core cannot relay more short ones.
    for count in (2000, 4000):
        report(f"a burst of {count} calls of 20 s", str(place_calls(short, count, wire=MQTT_100_MS)))
    for _ in range(3):
        outcome = place_calls(long, 2000, wire=MQTT_100_MS, ramp_s=40)
        report("2000 calls of 60 s, begun over 40 s", f"{outcome}, {outcome.megabytes:.0f} MB")
