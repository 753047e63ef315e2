"""The daemon as a process: starting, stopping, bad messages and systemd."""

import asyncio
import os
import signal
import socket
import subprocess
from pathlib import Path

import aiomqtt
import pytest

from speakerd.client import Client
from speakerd.config.topics import MAX_PAYLOAD_BYTES
from support.processes import PATIENCE_S, free_port, one_line_error, speakerd
from support.speech import by_phone, call, hear_to_end, hear_until, synthetic, wire

UNITS = Path(__file__).parents[2] / "systemd"


async def status_becomes(broker, wanted):
    async with aiomqtt.Client("127.0.0.1", broker.port) as mqtt, asyncio.timeout(PATIENCE_S):
        await mqtt.subscribe("speakerd/status/main", qos=1)
        async for message in mqtt.messages:
            if message.payload == wanted:
                return True
    return False


async def test_sigterm_withdraws_the_accept_and_publishes_offline(daemon, bank, broker, client):
    process = daemon(bank)
    assert await status_becomes(broker, b"online")
    stream = client.stream("test", "open")
    await stream.claim("slt")
    await stream.send(wire(by_phone(synthetic("slt"))))
    await hear_until(client, lambda heard: "accept" in {each.decision for each in heard.verifications})
    assert process.stop() == 0
    heard = await hear_to_end(client)
    last = heard.verifications[-1]
    assert (last.decision, last.reason, last.final) == ("inconclusive", "shutdown", True)
    assert heard.states == [("ended", "shutdown")]
    assert await status_becomes(broker, b"offline")


async def test_the_client_repeats_its_claim_and_pause_to_a_restarted_daemon(daemon, bank, client):
    process, stream = daemon(bank), client.stream("test", "open")
    await stream.claim("slt", "r-1")
    await stream.pause()
    await hear_until(client, lambda heard: heard.verifications)
    process.stop()
    await hear_to_end(client)
    daemon(bank)
    await hear_until(client, lambda heard: heard.verifications)
    await stream.send(wire(by_phone(synthetic("rms"))))
    await stream.resume()
    await stream.send(wire(by_phone(synthetic("slt"))))
    await stream.end()
    heard = await hear_to_end(client)
    last = heard.verifications[-1]
    assert (set(heard.names), last.decision, last.request_id) == ({"slt"}, "accept", "r-1")


def test_what_may_come_up_later_exits_with_a_status_that_systemd_retries(bank, broker):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        results = [
            speakerd(
                "run", "--broker", broker.url, "--bank", f"postgresql://u:secret@127.0.0.1:{free_port()}/d"
            ),
            speakerd(
                "run",
                "--broker",
                broker.url,
                "--bank",
                bank,
                env={"SPEAKERD_AUDIOSOCKET": str(taken.getsockname()[1])},
            ),
            # An address kept for documentation, which no interface has.
            speakerd("run", "--broker", broker.url, "--bank", bank, env={"SPEAKERD_RTP": "192.0.2.1:5004"}),
        ]
    assert [each.returncode for each in results] == [os.EX_TEMPFAIL] * 3
    assert not any("secret" in each.stderr or "Traceback" in each.stderr for each in results)
    assert speakerd("run", "--bank", bank, env={"SPEAKERD_RTP": "nonsense"}).returncode == 2


async def test_a_killed_daemon_is_reported_offline(daemon, bank, broker):
    process = daemon(bank)
    assert await status_becomes(broker, b"online")
    process.stop(signal.SIGKILL)
    assert await status_becomes(broker, b"offline")


async def test_without_a_broker_it_starts_its_own_and_says_so(start, bank):
    port = free_port()
    process = start("run", "--bank", bank, env={"SPEAKERD_EMBEDDED_PORT": str(port)})
    process.wait_for_log("connected to")
    assert f"an embedded one listens on mqtt://127.0.0.1:{port}" in process.log
    async with Client(f"mqtt://127.0.0.1:{port}") as client:
        await client.subscribe()
        await call(client, "one", by_phone(synthetic("rms")))
        assert set((await hear_to_end(client)).names) == {"rms"}
    assert process.stop() == 0


def test_a_taken_port_is_a_clear_error(bank, broker):
    result = speakerd("run", "--bank", bank, env={"SPEAKERD_EMBEDDED_PORT": str(broker.port)})
    assert result.returncode == 2
    assert f"pass --broker {broker.url}" in result.stderr.splitlines()[-1]


def test_replay_without_a_broker_is_a_clear_error(tmp_path):
    result = speakerd("replay", "--broker", f"mqtt://127.0.0.1:{free_port()}", tmp_path / "x.wav")
    assert "no connection to the broker" in one_line_error(result)


BAD_MESSAGES = [
    ("audio/opus", b"1234", "unknown format 'opus'"),
    ("audio/s16le-100", b"1234", "the sample rate is 100 Hz"),
    ("audio/wav", b"RIFFjunk", "not a WAV"),
    ("audio/mulaw-8000", bytes(MAX_PAYLOAD_BYTES + 1), "over the limit"),
    ("claim", b"\xff{", "bad claim: Invalid JSON"),
    ("claim", b'{"name": "slt"}', "bad claim: speaker"),
    ("claim", b'{"speaker": "a\\u001b[2Jb"}', "printable characters"),
    ("hangup", b"", "unknown topic"),
]


async def test_bad_messages_get_one_line_each_and_touch_no_stream(daemon, bank, client):
    process, before = daemon(bank), bank.read_bytes()
    audio = wire(by_phone(synthetic("slt")))
    async with client.stream("test", "good") as good:
        await good.claim("slt")
        await good.send(audio[:20001])
        for index, (leaf, payload, _) in enumerate(BAD_MESSAGES):
            # So much unheard audio would rightly start the good stream over.
            for stream in [f"bad-{index}"] * 2 + ["good"] * (len(payload) <= MAX_PAYLOAD_BYTES):
                await client.publish(f"speakerd/in/test/{stream}/{leaf}", payload, 1)
        await client.publish("speakerd/in/too-short", b"", 1)
        await good.send(audio[20001:])
    async with client.stream("test", "undisturbed") as undisturbed:
        await undisturbed.claim("slt")
        await undisturbed.send(audio)
    heard = await hear_to_end(client, 2)

    for index, (_, _, cause) in enumerate(BAD_MESSAGES):
        ((state, reason),) = heard.of(f"bad-{index}").states
        assert state == "refused"
        assert cause in reason
        (line,) = (line for line in process.log.splitlines() if f"test/bad-{index}:" in line)
        assert cause in line
    assert "\x1b" not in process.log
    assert [state for state, _ in heard.of("good").states].count("dropped") == len(BAD_MESSAGES) - 1
    disturbed, reference = (heard.of(name).verifications[-1] for name in ("good", "undisturbed"))
    assert (disturbed.decision, disturbed.score) == ("accept", pytest.approx(reference.score, abs=2e-3))
    assert bank.read_bytes() == before


async def test_stragglers_after_the_end_open_no_stream(daemon, bank, client):
    daemon(bank)
    async with client.stream("test", "over") as stream:
        await stream.send(bytes(160))
    await stream.send(bytes(160))
    await call(client, "next", by_phone(synthetic("awb")), speed=100)
    heard = await hear_to_end(client, 2)
    assert heard.of("over").states == [("started", None), ("ended", "end")]
    assert [turn.decision for turn in heard.of("over").turns] == ["not_enough_speech"]


def test_systemd_is_told_ready_alive_and_stopping(daemon, bank, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0speakerd-test-{(name := free_port())}")
        systemd.settimeout(PATIENCE_S)
        process = daemon(bank, env={"NOTIFY_SOCKET": f"@speakerd-test-{name}", "WATCHDOG_USEC": "300000"})
        notices = []
        while notices.count(b"WATCHDOG=1") < 3 or b"READY=1" not in notices:
            notices.append(systemd.recv(100))
        process.process.terminate()
        while notices[-1] != b"STOPPING=1":
            notices.append(systemd.recv(100))
    assert notices.count(b"READY=1") == 1


@pytest.mark.parametrize("unit", sorted(path.name for path in UNITS.glob("*.service")))
def test_the_units_are_valid_and_hardened(needs, unit, tmp_path):
    needs("systemd-analyze")
    installed = tmp_path / unit.replace("@", "@one")
    installed.write_text((UNITS / unit).read_text().replace("/opt/speakerd/bin/speakerd", "/bin/true"))
    assert "$" not in next(
        line for line in installed.read_text().splitlines() if line.startswith("ExecStart")
    )
    with installed.open("a") as file:
        file.write((UNITS / "microphone.conf").read_text())
    for check in (["verify", "--recursive-errors=no"], ["security", "--offline=true", "--threshold=20"]):
        result = subprocess.run(["systemd-analyze", *check, installed], capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, ""), result.stdout
