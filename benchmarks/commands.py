"""The commands and the client, on small and large inputs."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

from speakerd.client import Client
from speakerd.config.broker import Broker
from speakerd.config.messages import Claim, to_json
from speakerd.daemon.mqtt import packets
from speakerd.library.bank import Bank

from .material import MULAW, Material, on_core, report
from .rig import SPEAKERD, connection, daemon, mosquitto, subscriber, wait_for


def _timed(*arguments: Any) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    began = time.monotonic()
    process = subprocess.Popen([SPEAKERD, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    megabytes = 0.0
    while process.poll() is None:
        with contextlib.suppress(OSError, IndexError):
            megabytes = (
                int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000
            )
        time.sleep(0.005)
    if process.returncode:
        raise SystemExit(f"speakerd {arguments} failed")
    return time.monotonic() - began, megabytes


def _show(what: str, *arguments: Any, audio_s: float = 0) -> None:
    seconds, megabytes = _timed(*arguments)
    report(
        what, f"{seconds:.2f} s, {megabytes:.0f} MB" + f", {audio_s / seconds:.0f}× real time" * bool(audio_s)
    )


async def _send(broker: Broker, count: int) -> float:
    async with Client(broker) as client:
        stream, began = client.stream("bench"), time.process_time()
        for _ in range(count):
            await stream.send(bytes(160))
        return (time.process_time() - began) / count


def _enrol_once(material: Material, recogniser: str) -> float:
    with Bank(material.configured(recogniser, bank=material.folder / f"enrolled-{recogniser}")) as bank:
        for caller in material.callers[:2]:  # the first pays for the imports
            began = time.monotonic()
            bank.enroll(caller.name, next(caller.glob("enrol.*")), replace=True)
    return time.monotonic() - began


def _live_changes(material: Material, broker: Broker, speakers: int) -> None:
    """With 1,000 open calls, all of which claim the speaker who is forgotten."""
    settings, (name, audio) = material.settings(speakers), material.calls[0]
    copy = settings.model_copy(update={"bank": Path(shutil.copy(settings.bank, material.folder / "live"))})
    counts = Counter[Any]()
    with (
        subscriber(broker, lambda _, m: counts.update([m.get("decision") or m["state"]])),
        connection(broker) as raw,
    ):
        with daemon(copy, broker):
            for at in range(1000):
                raw.sendall(packets.publish(f"speakerd/in/b/{at}/claim", to_json(Claim(name))))
                raw.sendall(packets.publish(f"speakerd/in/b/{at}/audio/{MULAW}", audio[:20000]))
                time.sleep(0.005)
            _timed("forget", "--bank", copy.bank, name)
            began = time.monotonic()
            wait_for(lambda: counts["not_enrolled"] >= counts["started"], 10)
            report(
                f"from `forget` to {counts['not_enrolled']} calls, {speakers} speakers",
                f"{time.monotonic() - began:.2f} s",
            )
            began = time.monotonic()
        report(
            f"from SIGTERM to the exit, ending {counts['ended']} calls", f"{time.monotonic() - began:.2f} s"
        )


def run(material: Material) -> None:
    folder, calls = material.folder, [material.recording(at).samples for at in range(len(material.calls))]
    bank, large = (("--bank", material.settings(size).bank) for size in (100, 10_000))
    for name in ("calls", "wideband", "people"):
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir()
    for at in range(240):
        soundfile.write(folder / f"calls/{at}.wav", calls[at % len(calls)], 8000, "ULAW")
        soundfile.write(folder / f"wideband/{at}.wav", soxr.resample(calls[at % len(calls)], 1, 2), 16000)
    for minutes in (6, 60):
        soundfile.write(folder / f"{minutes}.wav", np.resize(calls, minutes * 60 * 8000), 8000, "ULAW")
    for caller in material.callers:
        (folder / "people" / caller.name).mkdir()
        shutil.copy(next(caller.glob("enrol.*")), folder / "people" / caller.name)
    one, new = folder / "calls/0.wav", ("--bank", folder / f"new-{os.getpid()}")

    with on_core(0):
        _show("--help", "--help")
        for recogniser in ("adapted", "multicondition", "sphericity"):
            report(
                f"enrolling 30 s, {recogniser}, without start-up",
                f"{_enrol_once(material, recogniser):.2f} s",
            )
        _show("enroll, 30 s", "enroll", *new, "one", folder / "people" / material.callers[0].name)
        _show("verify, 30 s, 100 speakers", "verify", *bank, material.calls[0][0], one)
        _show("verify, 30 s, 10,000 speakers", "verify", *large, material.calls[0][0], one)
        _show(
            "identify, 240 files of 30 s", "identify", *bank, folder / "calls", audio_s=240 * material.call_s
        )
        _show(
            "identify, the same as 16 kHz PCM",
            "identify",
            *bank,
            folder / "wideband",
            audio_s=240 * material.call_s,
        )
        for minutes in (6, 60):
            _show(
                f"identify, {minutes} minutes in one file",
                "identify",
                *bank,
                folder / f"{minutes}.wav",
                audio_s=minutes * 60,
            )
        _show("speakers, 10,000", "speakers", *large)
    _show(
        "identify, 240 files of 30 s, all cores",
        "identify",
        *bank,
        folder / "calls",
        audio_s=240 * material.call_s,
    )
    _show("enroll, 20 speakers, all cores", "enroll", *new, "--from-dir", folder / "people")
    _show("bank export, 21 speakers", "bank", "export", *new, folder / f"export-{os.getpid()}")
    with mosquitto(folder) as broker:
        report("the client, sending one message", f"{asyncio.run(_send(broker, 5000)) * 1e6:.0f} µs")
        for size in (100, 10_000):
            _live_changes(material, broker, size)
            with daemon(material.settings(size), broker) as process:
                report(
                    f"start to ready, {size} speakers",
                    f"{process.start_s:.2f} s, {process.megabytes():.0f} MB",
                )
                if size == 100:
                    replay = ("replay", "--broker", str(broker), "--speed", "500", folder / "6.wav")
                    _show("replay --speed 500, 6 minutes", *replay, audio_s=360)
