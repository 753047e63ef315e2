"""The feeds other than speakerd's own topics."""

import json
import socket
import statistics
import threading
import time
from dataclasses import replace

from wyoming.asr import Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import read_event, write_event

from speakerd.daemon.mqtt.embedded import free_port
from speakerd.dsp.audio.files import Recording
from speakerd.models.training.corpus import read_audio

from . import wires
from .calls import place_calls
from .material import Material, report
from .rig import daemon, mosquitto

_COMMANDS, _COMMAND_CHUNKS, _CHUNK_S = 5, 100, 0.03


def _transcribe(service: socket.socket) -> None:
    """Speech to text that takes no time."""
    with service.accept()[0] as line, line.makefile("rb") as reader, line.makefile("wb") as writer:
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while event := read_event(reader):
            if AudioStop.is_type(event.type):
                write_event(Transcript("").event(), writer)


def _wyoming(material: Material) -> None:
    voice, port, delays = Recording(read_audio(material.callers[0], "same-1")[0], 16000), free_port(), []
    audio, size = voice.format.encode(voice.samples), 2 * round(_CHUNK_S * voice.rate)
    with socket.create_server(("127.0.0.1", 0)) as service, mosquitto(material.folder) as broker:
        threading.Thread(target=_transcribe, args=[service], daemon=True).start()
        rooms = {"room": {"listen": port, "upstream": service.getsockname()[1]}}
        with (
            daemon(material.settings(4), broker, SPEAKERD_WYOMING=json.dumps(rooms)) as process,
            socket.create_connection(("127.0.0.1", port)) as line,
        ):
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            reader, writer = line.makefile("rb"), line.makefile("wb")
            began, cpu_s = time.monotonic(), process.cpu_s()
            for command in range(_COMMANDS):
                write_event(AudioStart(voice.rate, 2, 1).event(), writer)
                for at in range(command * _COMMAND_CHUNKS, (command + 1) * _COMMAND_CHUNKS):
                    time.sleep(_CHUNK_S)
                    write_event(AudioChunk(voice.rate, 2, 1, audio[at * size :][:size]).event(), writer)
                stopped = time.monotonic()
                write_event(AudioStop().event(), writer)
                assert read_event(reader)
                delays.append(time.monotonic() - stopped)
            share = (process.cpu_s() - cpu_s) / (time.monotonic() - began)
    delay = f"the transcript waits {1000 * statistics.median(delays):.0f} ms"
    report("one Wyoming room, 3 s commands", f"{share:.1%} of a core, {delay}")


def run(material: Material) -> None:
    for wire, count in (
        (wires.RTP, 500),
        (wires.AUDIOSOCKET, 700),
        (wires.TWILIO, 700),
        (wires.FREESWITCH, 700),
        (wires.HERMES, 300),
    ):
        report(
            f"{count} {wire.feed} calls, 100 speakers",
            str(place_calls(replace(material, call_s=20), count, wire=wire)),
        )
    _wyoming(material)
