"""Brokers that fail, and brokers that ask who is there."""

import asyncio
import gc
import json
import logging
import signal
import subprocess
from importlib.resources import files
from unittest.mock import patch

import pytest

from speakerd.client import Client, SpeakerdError
from speakerd.config.broker import Broker
from speakerd.daemon.mqtt import packets
from speakerd.daemon.mqtt.connection import Connection
from support.processes import BrokerProcess, free_port, speakerd
from support.relay import relayed
from support.speech import by_phone, call, hear_to_end, hear_until, next_payload, synthetic, wire
from support.wire import mqtt


async def test_a_broker_that_is_absent_at_start_is_waited_for(start, bank, tmp_path):
    broker = BrokerProcess(tmp_path)
    process = start("run", "--bank", bank, "--broker", broker.url)
    process.wait_for_log("retrying")
    try:
        broker.start()
        process.wait_for_log("connected to")
    finally:
        broker.kill()
    assert process.log.count("Connection refused") == 1


async def test_decisions_that_waited_for_a_killed_broker_are_delivered(daemon, bank, broker):
    process, audio = daemon(bank, stream_idle_s=1), wire(by_phone(synthetic("rms")))
    async with Client(broker.url) as client:
        await client.subscribe()
        await client.stream("test", "cut").claim("rms")
        await client.stream("test", "cut").send(audio[:40000])
        await client.stream("test", "cut").send(b"")
        await hear_until(client, lambda heard: heard.names)
    broker.kill()
    await asyncio.sleep(7)  # the stream ends meanwhile
    process.process.send_signal(signal.SIGSTOP)  # so that we subscribe first
    broker.start()
    async with Client(broker.url) as client:
        await client.subscribe()
        process.process.send_signal(signal.SIGCONT)
        last = (await hear_to_end(client)).verifications[-1]
        assert (last.decision, last.reason, last.final) == ("inconclusive", "broker_lost", True)
        await call(client, "next", by_phone(synthetic("rms")), speed=100)
        assert set((await hear_to_end(client)).names) == {"rms"}


async def test_a_frozen_broker_is_noticed_and_the_call_goes_on_after_it(daemon, bank, broker, client):
    process, audio = daemon(bank), wire(by_phone(synthetic("slt")))
    stream = client.stream("test", "frozen")
    await stream.claim("slt")
    await stream.send(audio[:16000])
    session = (await hear_until(client, lambda heard: heard.verifications))[-1].session
    broker.running.process.send_signal(signal.SIGSTOP)
    await asyncio.to_thread(process.wait_for_log, "stopped answering")
    broker.running.process.send_signal(signal.SIGCONT)
    await asyncio.to_thread(process.wait_for_log, "connected to", 2)
    await stream.send(audio[16000:])
    await stream.end()
    last = (await hear_to_end(client)).verifications[-1]
    assert (last.decision, last.session) == ("accept", session)


async def test_the_client_reconnects_and_owns_up_to_lost_audio(daemon, bank, broker):
    daemon(bank)
    async with relayed(broker.port) as relay, Client(relay.url) as client:
        stream = client.stream("test", "cut")
        await client.subscribe()
        await stream.claim("slt")
        await stream.send(wire(by_phone(synthetic("slt"))))
        await hear_until(client, lambda heard: "accept" in {each.decision for each in heard.verifications})
        relay.cut()
        await stream.end()
        heard = await hear_to_end(client)
    assert "audio_lost" in {each.reason for each in heard.verifications}
    assert heard.verifications[-1].decision != "accept"


async def test_the_client_gives_up_on_a_broker_that_stays_away(broker, monkeypatch):
    monkeypatch.setattr("speakerd.client.connection._RECONNECT_S", 0.5)
    async with Client(broker.url) as client:
        broker.kill()
        for waiting in (anext(client.messages()), client.stream("test").end()):
            with pytest.raises(SpeakerdError, match="no connection"):
                await waiting


@pytest.mark.parametrize("is_reboot", [False, True])
async def test_the_will_of_a_half_open_connection_leaves_the_status_online(start, bank, broker, is_reboot):
    async with relayed(broker.port) as relay, mqtt(broker) as watcher:
        process = start("run", "--bank", bank, "--broker", relay.url)
        await asyncio.to_thread(process.wait_for_log, "connected to")
        half_open = relay.cut(tells_server=False)
        if is_reboot:
            process.stop(signal.SIGKILL)
            process = start("run", "--bank", bank, "--broker", broker.url)
        await asyncio.to_thread(process.wait_for_log, "connected to", 2 - is_reboot)
        for each in half_open:  # as the broker's keep-alive would, 45 s later
            each.abort()
        await asyncio.sleep(1)
        await watcher.subscribe("speakerd/status/main")
        assert await next_payload(watcher, "#") == b"online"


async def test_a_message_that_the_broker_hangs_up_on_is_given_up(start, bank, needs, tmp_path):
    needs("mosquitto")
    broker = BrokerProcess(tmp_path, "allow_anonymous true\nmax_packet_size 700").start()
    rooms = {room: {"listen": free_port(), "upstream": free_port()} for room in ("hall", "kitchen")}
    try:
        env = {"SPEAKERD_HOME_ASSISTANT": "true", "SPEAKERD_WYOMING": json.dumps(rooms)}
        process = start("run", "--bank", bank, "--broker", broker.url, env=env)
        process.wait_for_log("gave up a message", 2)
        process.wait_for_log("connected to", process.log.rpartition("gave up")[0].count("connected to") + 1)
        connections = process.log.count("connected to")
        async with Client(broker.url) as client:
            await client.subscribe()
            await client.publish("homeassistant/status", b"online", 1)
            await call(client, "one", by_phone(synthetic("rms")), speed=4)
            assert set((await hear_to_end(client)).names) == {"rms"}
    finally:
        broker.kill()
    assert connections == process.log.count("connected to") < 8
    assert "homeassistant/device/speakerd_hall" in process.log


def test_a_broker_that_keeps_no_retained_messages_is_named_as_the_cause(bank, needs, tmp_path):
    needs("mosquitto")
    broker = BrokerProcess(tmp_path, "allow_anonymous true\nretain_available false").start()
    try:
        result = speakerd("run", "--bank", bank, "--broker", broker.url)
    finally:
        broker.kill()
    assert (result.returncode, "retain_available" in result.stderr.splitlines()[-1]) == (2, True)


async def test_a_refused_client_id_points_to_the_keep_alive():
    """mosquitto has answered so since 2.0.12, which is later than Debian 12's, so this broker is a mock."""
    async with await asyncio.start_server(lambda _, w: w.write(b"\x20\x02\x00\x02"), "127.0.0.1") as server:
        with pytest.raises(SpeakerdError, match="max_keepalive"):
            await Connection(Broker(port=server.sockets[0].getsockname()[1]), "status").run()
        server.abort_clients()


async def test_the_managed_brokers_limits_are_kept(broker):
    connection = Connection(Broker(port=broker.port), "status")
    for index in range(20):
        connection.handle(f"topic/{index}", print)
    for _ in range(500):
        connection.publish("out", b"")
    with patch.object(packets, "subscribe", wraps=packets.subscribe) as subscribe:
        running = asyncio.create_task(connection.run())
        await connection.online.wait()
    assert [len(each.args[0]) for each in subscribe.call_args_list] == [8, 8, 5]
    assert len(connection.outgoing.in_flight) == 100
    await connection.delivered()
    assert not connection.outgoing.waiting
    running.cancel()


async def test_a_client_that_lost_the_broker_leaves_no_stray_traceback(broker, caplog, monkeypatch):
    monkeypatch.setattr(
        logging.getLogger("mqtt"), "disabled", True
    )  # its records would keep the client alive

    async def lose_it():
        async with Client(broker.url):
            broker.kill()
            await asyncio.sleep(0.2)

    await asyncio.create_task(lose_it())
    gc.collect()
    assert "never retrieved" not in caplog.text


async def test_retained_audio_and_commands_are_ignored(daemon, bank, broker, client):
    async with mqtt(broker) as past:
        await past.publish(
            "speakerd/in/test/old/audio/mulaw-8000", wire(by_phone(synthetic("slt"))), 1, retain=True
        )
        await past.publish("speakerd/in/test/old/claim", b'{"speaker": "slt"}', 1, retain=True)
        await past.publish("speakerd/admin/main/forget", b'{"speaker": "rms"}', 1, retain=True)
    daemon(bank, admin_commands=True)
    await call(client, "new", by_phone(synthetic("rms")), speed=10)
    heard = await hear_to_end(client)
    assert ({each.stream for each in heard}, heard.turns[-1].speaker) == ({"new"}, "rms")


@pytest.fixture
def guarded(needs, tmp_path):
    """Starts mosquitto with more settings, the roles' passwords and certificates at hand."""
    needs("mosquitto")
    needs("openssl")
    (tmp_path / "passwords").write_text(
        "".join(f"{user}:{user}-secret\n" for user in ("speakerd", "producer", "consumer", "admin"))
    )
    subprocess.run(["mosquitto_passwd", "-U", tmp_path / "passwords"], check=True)
    for name, signing in (
        ("ca", ""),
        ("other", ""),
        ("server", "-CA ca.pem -CAkey ca.key"),
        ("client", "-CA ca.pem -CAkey ca.key"),
    ):
        leaf = "subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        use = leaf if signing else "keyUsage=keyCertSign"
        key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -out {name}.pem"
        command = f"openssl req -x509 {key} -subj /CN={name} -addext {use} {signing}"
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    started = []

    def start(settings):
        started.append(BrokerProcess(tmp_path, f"password_file {tmp_path}/passwords\n{settings}").start())
        return started[-1]

    yield start
    for each in started:
        each.kill()


def test_tls_with_a_client_certificate_and_a_password_file(guarded, start, bank, tmp_path):
    tls = {"cafile": "ca.pem", "certfile": "server.pem", "keyfile": "server.key"}
    broker = guarded(
        "require_certificate true\n" + "".join(f"{key} {tmp_path / file}\n" for key, file in tls.items())
    )
    (tmp_path / "right").write_text("speakerd-secret\n")
    (tmp_path / "wrong").write_text("wrong-secret\n")
    url = f"mqtts://speakerd@127.0.0.1:{broker.port}"
    good = {"password": "right", "ca": "ca.pem", "cert": "client.pem", "key": "client.key"}

    def env(**changes):
        return {
            f"SPEAKERD_BROKER_{key.upper()}_FILE": file and str(tmp_path / file)
            for key, file in (good | changes).items()
        }

    for changes, cause in (
        ({"password": "wrong"}, "check the login"),
        ({"ca": "other.pem"}, "certificate is not trusted"),
        ({"cert": "other.pem", "key": "other.key"}, "cert"),
        ({"cert": "", "key": ""}, "cert"),
        ({"key": "other.key"}, "cannot load"),
    ):
        process = start("run", "--bank", bank, "--broker", url, env=env(**changes))
        process.wait_for_log(cause)
        assert "-secret" not in process.log
        assert "connected to" not in process.log
    process = start("run", "--bank", bank, "--broker", url, env=env())
    process.wait_for_log("connected to mqtts://127.0.0.1")
    examined = speakerd("doctor", "--bank", bank, "--broker", url, env=env())
    assert (examined.returncode, "-secret" in process.log + examined.stdout) == (0, False), examined.stdout


async def test_the_example_access_list_keeps_the_roles_apart(guarded, start, bank):
    broker = guarded(f"acl_file {files('speakerd.config') / 'mosquitto.acl'}")
    url = f"mqtt://speakerd:speakerd-secret@127.0.0.1:{broker.port}"
    start("run", "--bank", bank, "--broker", url, env={"SPEAKERD_ADMIN_COMMANDS": "true"}).wait_for_log(
        "connected to"
    )
    producer, consumer, admin = (
        mqtt(broker, username=role, password=f"{role}-secret") for role in ("producer", "consumer", "admin")
    )
    async with producer, consumer, admin:
        for each in (producer, consumer, admin):
            await each.subscribe("#")
        for each in (producer, consumer):
            await each.publish("speakerd/admin/main/forget", b'{"speaker": "slt"}', 1)
        for each in (producer, consumer, admin):
            await each.publish("speakerd/out/test/1/verification", b"forged", 1)
        await consumer.publish("speakerd/in/test/forbidden/audio/mulaw-8000", bytes(160), 1)
        await producer.publish("speakerd/in/test/1/audio/mulaw-8000", wire(by_phone(synthetic("slt"))), 1)
        seen = []
        while not any(b'"identified"' in payload for _, payload in seen):
            message = await asyncio.wait_for(anext(consumer.messages), 30)
            seen.append((message.topic.value, message.payload))
        assert all(
            topic.startswith(("speakerd/out/test/1/", "speakerd/status/")) and data != b"forged"
            for topic, data in seen
        )
        await admin.publish("speakerd/admin/main/list", b"", 1)
        assert json.loads(await next_payload(admin, "#"))["speakers"] == ["awb", "rms", "slt"]
        assert [(await anext(producer.messages)).topic.value, len(producer.messages)] == [
            "speakerd/status/main",
            0,
        ]
