"""Overload, floods, reused ids, and what an operator can see of them."""

import asyncio
import http.client
import resource
import signal
import socket
import time

import pytest

from speakerd.config.settings import Settings
from speakerd.config.topics import MAX_PAYLOAD_BYTES
from speakerd.daemon import tick
from speakerd.daemon.load import Load
from speakerd.daemon.mqtt import packets
from speakerd.daemon.mqtt.connection import Connection
from speakerd.daemon.notify import Notifier
from speakerd.daemon.service import load_engine
from speakerd.daemon.streams import STRAGGLER_S, Streams
from speakerd.daemon.tick import Ticker
from speakerd.models.bank.store import Store
from support.processes import free_port, speakerd, wait_until
from support.speech import by_phone, call, excerpt, hear_to_end, hear_until, synthetic, wire


def get(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    connection.request("GET", path)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


async def test_streams_past_the_limit_are_refused_visibly(daemon, bank, broker, client):
    daemon(bank, max_streams=2, metrics=(port := free_port()))
    streams = [client.stream("test", name) for name in "abc"]
    for stream in streams:
        await stream.send(wire(by_phone(synthetic("slt"))))
    await streams[0].end()
    heard = await hear_to_end(client)
    await streams[2].send(bytes(160))  # a refused call does not slip in halfway
    await call(client, "d", excerpt(synthetic("slt"), 0, 0.1))
    heard += await hear_to_end(client)
    assert (heard.of("c").states, len(heard.of("c")), set(heard.of("a").names)) == (
        [("refused", "max_streams")],
        1,
        {"slt"},
    )

    metrics = get(port, "/metrics")[1]
    for line in (
        "speakerd_streams 1.0",
        'refusals_total{reason="max_streams"} 1.0',
        'decision="identified"',
        "lag_seconds",
        "lost_audio",
    ):
        assert line in metrics
    assert ("slt" in metrics, get(port, "/health")) == (False, (200, "ok\n"))
    broker.kill()
    wait_until(lambda: get(port, "/health") == (503, "no broker\n"))


@pytest.mark.slow
async def test_a_full_core_turns_calls_away_at_their_start_and_drops_none(daemon, bank, client):
    settings = Settings(bank=bank, recogniser="multicondition")  # whose cost grows with the bank
    model = load_engine(settings).scorer.model.id
    with Store(bank) as opened:
        clips, voiceprint = [], {model: opened.cache.voiceprint("awb", model)}
        opened.database.query("PRAGMA synchronous = OFF")
        for index in range(3000):
            opened.put(f"copy-{index}", clips, voiceprint, instead_of=[])
    daemon(bank, recogniser="multicondition")
    audio, streams = wire(by_phone(synthetic("slt"))), [client.stream("test", str(at)) for at in range(120)]
    began = time.monotonic()
    for second in range(4):
        for stream in streams:
            await stream.send(audio[second * 8000 :][:8000])
        await asyncio.sleep(began + second + 1 - time.monotonic())
    for stream in streams:
        await stream.end()
    heard = await hear_until(
        client, lambda heard: sum(state != "started" for state, _ in heard.states) == 120
    )
    whole, refused = [("started", None), ("ended", "end")], [("refused", "overloaded")]
    outcomes = [heard.of(each.name).states for each in streams]
    assert (outcomes[0], refused in outcomes) == (whole, True)
    assert all(each in (whole, refused) for each in outcomes)
    assert all(
        heard.of(each.name).turns[-1].end_s > 3.5 for each in streams if heard.of(each.name).states == whole
    )


def test_calls_are_let_in_by_what_they_will_cost_and_not_while_the_core_is_behind():
    load = Load(opening_share=1 / 64)
    assert sum(load.admit() for _ in range(500)) == 49
    for _ in range(30):  # their cost shows by now, but only a few have settled
        load.record(0.1, 0.05)
    assert sum(load.admit() for _ in range(500)) == 15
    for _ in range(600):
        load.record(0.1, 0.07)
    assert sum(load.admit() for _ in range(500)) == 39
    for _ in range(600):
        load.record(0.1, 0.1)
    assert not load.admit()
    for _ in range(200):
        load.record(0.1, 0.05)
    load.record(0.1, 0.1, lag_s=1)
    assert not load.admit()
    load.record(0.1, 0.05)
    assert load.admit()


async def test_each_ticks_work_is_set_against_its_own_time(bank):
    settings, lengths, records = Settings(bank=bank), [0.01, 0.2, 0.01], asyncio.Queue()
    ticker = Ticker(streams := Streams(load_engine(settings), settings, lambda _: None))
    streams.get(("test", "call"))
    ticker.tick = lambda _: time.sleep(lengths.pop() if lengths else 0)
    streams.load.record = lambda elapsed_s, busy_s, *_, **__: records.put_nowait(busy_s <= elapsed_s + 0.01)
    ticking = asyncio.create_task(ticker.run(Notifier()))
    assert [await records.get() for _ in range(3)] == [True] * 3
    ticking.cancel()


async def test_a_broker_that_is_behind_is_read_to_its_end_before_the_next_tick(bank, monkeypatch):
    monkeypatch.setattr(tick, "_LONGEST_READING_S", 60)
    settings, reads, seen = Settings(bank=bank), [], asyncio.Queue()
    ticker = Ticker(streams := Streams(load_engine(settings), settings, lambda _: None))
    streams.get(("test", "call"))
    ticker.tick, streams.broker_bytes = lambda _: seen.put_nowait(len(reads)), lambda: sum(reads)

    def read():  # as a transport does, a part in each turn of the loop
        time.sleep(0.006)
        reads.append(8 << 20)
        if len(reads) < 20:
            asyncio.get_running_loop().call_soon(read)

    asyncio.get_running_loop().call_soon(read)
    ticking = asyncio.create_task(ticker.run(Notifier()))
    assert await seen.get() == 20
    ticking.cancel()


def test_a_tick_that_runs_out_of_time_puts_off_the_newest_and_loses_nothing(bank, monkeypatch):
    monkeypatch.setattr(tick, "_SHIFT_STREAMS", 2)
    monkeypatch.setattr(tick, "_LONGEST_WORK_S", 0)
    settings, voice = Settings(bank=bank), by_phone(synthetic("slt"))
    ticker = Ticker(streams := Streams(load_engine(settings), settings, lambda _: None))
    calls = [streams.get(("test", str(at))) for at in range(4)]
    for stream in calls:
        stream.write(voice.format, wire(voice)[:4000])

    def heard():
        ticker.tick(0.02)
        return [each.session.received_s > 0 for each in calls]

    assert heard() == [True, True, False, False]
    calls.append(streams.get(("test", "newcomer")))
    calls[-1].write(voice.format, wire(voice)[:4000])
    assert [heard()[2:] for _ in range(2)] == [[True, True, False], [True, True, True]]


async def test_a_flood_is_cut_off_under_a_memory_cap_and_the_others_go_on(daemon, bank, client):
    process = daemon(bank)
    with open(f"/proc/{process.process.pid}/statm") as memory:  # noqa: PTH123, ASYNC230
        cap = int(memory.read().split()[0]) * resource.getpagesize() + (400 << 20)
    resource.prlimit(process.process.pid, resource.RLIMIT_AS, (cap, cap))
    speech, flood = wire(by_phone(synthetic("rms"))), client.stream("test", "flood")
    await flood.claim("rms")
    await flood.send(speech)
    await hear_until(
        client, lambda heard: heard.verifications and heard.verifications[-1].decision == "accept"
    )
    calling = asyncio.create_task(call(client, "quiet", by_phone(synthetic("slt")), speed=5))
    for _ in range(60):
        await flood.send((speech * 40)[:MAX_PAYLOAD_BYTES])
    await client.publish("speakerd/in/test/huge/audio/mulaw-8000", bytes(100 << 20), 1)
    await client.publish(f"speakerd/in/test/{'x' * 129}/audio/mulaw-8000", bytes(160), 1)
    await calling
    await call(client, "after", excerpt(synthetic("slt"), 0, 0.1))
    heard = await hear_to_end(client, 2)
    assert set(heard.of("quiet").names) == {"slt"}
    assert heard.of("flood").states == [("refused", "too_much_audio")]
    last = heard.of("flood").verifications[-1]
    assert (last.decision, last.reason, last.final) == ("inconclusive", "too_much_audio", True)
    assert "over the limit" in heard.of("huge").states[0][1]
    assert "1 to 128 printable characters" in process.log


def test_each_stream_has_its_share_of_every_tick(bank):
    settings, voice = Settings(bank=bank), by_phone(synthetic("slt"))
    streams = Streams(load_engine(settings), settings, lambda _: None)
    flood, quiet = streams.get(("test", "flood")), streams.get(("test", "quiet"))
    flood.write(voice.format, wire(voice) * 100)
    quiet.write(voice.format, wire(voice)[:4000])
    Ticker(streams).tick(0.02)
    assert (quiet.session.backlog_s, flood.session.is_behind) == (pytest.approx(0.1), True)


async def test_a_reused_id_or_a_changed_claim_inherits_no_accept(daemon, bank, client):
    daemon(bank)
    async with client.stream("test", "line-1") as stream:
        await stream.claim("slt")
        await stream.send(wire(by_phone(synthetic("slt"))))
        await stream.claim("rms")
    first = await hear_to_end(client)
    assert "accept" in {each.decision for each in first.verifications if each.claim == "slt"}
    assert {each.decision for each in first.verifications if each.claim == "rms"} == {"reject"}
    assert [(each.claim, each.decision) for each in first.verifications if each.final] == [
        ("slt", "inconclusive"),
        ("rms", "reject"),
    ]
    await asyncio.sleep(STRAGGLER_S + 0.1)
    async with stream:
        await stream.claim("slt")
    second = await hear_to_end(client)
    assert {each.decision for each in second.verifications} == {"not_enough_speech"}
    assert second[0].session != first[0].session


async def test_only_a_tick_that_ends_feeds_the_watchdog(bank, monkeypatch, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{tmp_path}"[:100])
        systemd.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{tmp_path}"[:100])
        monkeypatch.setenv("WATCHDOG_USEC", "30000")
        settings, fed_while_stuck = Settings(bank=bank), asyncio.get_running_loop().create_future()
        ticker = Ticker(Streams(load_engine(settings), settings, lambda _: None))

        def drain():
            try:
                return 1 + drain() if systemd.recv(99) else 0
            except BlockingIOError:
                return 0

        def stuck(_):
            if drain() and not fed_while_stuck.done():
                time.sleep(0.3)
                fed_while_stuck.set_result(drain())

        ticker.tick = stuck
        ticking = asyncio.create_task(ticker.run(Notifier()))
        assert await asyncio.wait_for(fed_while_stuck, 10) == 0
        ticking.cancel()


def test_what_waits_for_the_broker_is_bounded_and_final_decisions_go_last():
    connection = Connection(Settings().broker_address, "status")
    for index in range(100_000):
        connection.publish("topic", b"", is_passing=index % 10 > 0)
    assert 80_000 <= connection.outgoing.dropped <= 90_000
    assert sum(not each.is_passing for each in connection.outgoing.waiting) == 10_000


async def test_logs_suit_journald_and_cannot_be_flooded(daemon, bank, broker, client):
    process = daemon(bank, env={"JOURNAL_STREAM": "8:1"})
    with socket.create_connection(("127.0.0.1", broker.port)) as raw:
        raw.sendall(packets.connect("flood", client.broker, 30, "will", ""))
        raw.sendall(b"".join(packets.publish(f"speakerd/in/test/{at}/nonsense", b"") for at in range(300)))
        await hear_until(client, lambda heard: len(heard) == 300)
    process.stop(signal.SIGINT)
    lines = process.log.splitlines()
    assert ({line[:3] for line in lines}, len(lines) < 70, "too many lines" in lines[-1]) == (
        {"<4>", "<6>"},
        True,
        True,
    )


def test_doctor_says_what_to_mend(daemon, bank, broker, tmp_path):
    def examine(*arguments):
        result = speakerd("doctor", "--bank", bank, "--broker", broker.url, *arguments)
        return result.returncode, [line for line in result.stdout.splitlines() if not line.startswith("ok")]

    status, (finding,) = examine()
    assert (status, "start `speakerd run`" in finding) == (1, True)
    daemon(bank)
    assert examine() == (0, [])
    bank.chmod(0o644)
    assert [
        word in line
        for word, line in zip(("chmod 600", "arecord -l"), examine("--mic", "nothing")[1], strict=True)
    ] == [True, True]
    (tmp_path / "bad.toml").write_text("brokr = 1")
    assert "did you mean 'broker'" in examine("--config", tmp_path / "bad.toml")[1][0]
