"""An idle daemon, one microphone, and memory over a long life."""

import os
import time
from collections import Counter
from typing import Any

from speakerd.daemon.mqtt import packets
from speakerd.dsp.audio.files import Recording
from speakerd.models.training.corpus import read_audio

from .material import MULAW, Material, report
from .rig import Daemon, connection, daemon, mosquitto, subscriber, wait_for

_WATCH_S = 20
_SHORT_CALLS, _AT_ONCE = 100_000, 100


def _usage(process: Daemon, since_cpu_s: float) -> str:
    return f"{(process.cpu_s() - since_cpu_s) / _WATCH_S:.2%} of a core, {process.megabytes():.0f} MB"


def run(material: Material) -> None:
    with mosquitto(material.folder) as broker:
        with daemon(material.settings(4), broker) as process:
            time.sleep(1)
            before = process.cpu_s()
            time.sleep(_WATCH_S)
            report("idle", _usage(process, before))

        fifo, config = material.folder / f"microphone-{os.getpid()}", material.folder / "alsa.conf"
        os.mkfifo(fifo)
        config.write_text(
            f'pcm.!default {{ type file; slave.pcm {{ type null }}; file "/dev/null"; infile "{fifo}" }}'
        )
        voice = Recording(read_audio(material.callers[0], "same-1")[0], 16000)
        audio, counts = voice.format.encode(voice.samples), Counter[Any]()
        with (
            subscriber(
                broker, lambda _, message: counts.update([message.get("state") or message.get("speaker")])
            ),
            fifo.open("r+b", 0) as microphone,
        ):
            with daemon(
                material.settings(4), broker, SPEAKERD_MIC="default", ALSA_CONFIG_PATH=config
            ) as process:
                began = time.monotonic()
                for tick in range((2 + _WATCH_S) * 10):
                    before = process.cpu_s() if tick == 20 else before
                    microphone.write(audio[tick * 3200 :][:3200])
                    time.sleep(max(began + (tick + 1) / 10 - time.monotonic(), 0))
                assert counts[material.callers[0].name]
                report("one microphone, with speech throughout", _usage(process, before))

            with daemon(material.settings(100), broker) as process, connection(broker) as raw:

                def call_out(names: range, audio: bytes) -> None:
                    ended = counts["ended"] + len(names)
                    leaves = {"claim": b'{"speaker": "other-20"}', f"audio/{MULAW}": audio, "end": b""}
                    raw.sendall(
                        b"".join(
                            packets.publish(f"speakerd/in/b/{n}/{k}", v)
                            for n in names
                            for k, v in leaves.items()
                        )
                    )
                    wait_for(lambda: counts["ended"] + counts["refused"] >= ended, 10)

                sizes = []
                for first in range(0, _SHORT_CALLS, _AT_ONCE):
                    call_out(
                        range(first, first + _AT_ONCE), material.calls[first // _AT_ONCE % 20][1][8000:12000]
                    )
                    sizes += [process.megabytes()] * ((first + _AT_ONCE) % (_SHORT_CALLS // 4) == 0)
                for minute in range(60):
                    raw.sendall(
                        packets.publish(
                            f"speakerd/in/b/long/audio/{MULAW}", material.calls[minute % 20][1] * 2
                        )
                    )
                    time.sleep(0.08)
                call_out(range(_SHORT_CALLS, _SHORT_CALLS + 1), b"")
                report(
                    "after each 25,000 calls of 0.5 s",
                    ", ".join(f"{each:.0f}" for each in sizes) + f" MB; {counts['refused']} refused",
                )
                report("then after an hour's audio on one stream", f"{process.megabytes():.0f} MB")
