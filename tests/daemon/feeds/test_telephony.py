"""RTP, AudioSocket and WebSocket feeds, with real speech over real sockets."""

import asyncio
import base64
import contextlib
import hmac
import socket
import subprocess
import time
import uuid

import numpy as np
import pytest
import soxr
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from speakerd import Bank
from speakerd.dsp.audio.files import Recording
from support.processes import free_port
from support.speech import by_phone, excerpt, hear_to_end, hear_until, save, synthetic, wire
from support.wire import audiosocket, frames, rtp, rtp_call, send_datagrams, twilio_call, wav_bytes


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def sender():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        yield udp


def linear(recording):
    return Recording(recording.samples, recording.rate)


async def over_mqtt(client, name, packets):
    async with client.stream("pbx", name) as stream:
        await stream.claim("ann")
        for packet in packets:
            await stream.send(packet, "rtp")


async def test_rtp_from_ffmpeg_is_named_and_takes_a_claim_by_its_source_port(
    daemon, real_bank, client, people, port, needs, tmp_path
):
    needs("ffmpeg")
    daemon(real_bank, rtp=port, stream_idle_s=2)
    source_port, wav = free_port(), save(people.says("ann"), tmp_path / "ann.wav")
    await client.stream("rtp", f"127.0.0.1-{source_port}").claim("ann")
    ffmpeg = await asyncio.create_subprocess_exec(
        *("ffmpeg", "-v", "error", "-i", wav, "-af", "aresample=8000,asetnsamples=160,arealtime=speed=8"),
        *("-c:a", "pcm_mulaw", "-f", "rtp", "-rtpflags", "skip_rtcp"),
        f"rtp://127.0.0.1:{port}?localaddr=127.0.0.1&localrtpport={source_port}",
        stdout=subprocess.DEVNULL,
    )
    heard = await hear_to_end(client)
    assert await ffmpeg.wait() == 0
    assert (set(heard.names), heard.verifications[-1].decision, heard[-1].lost_s) == ({"ann"}, "accept", 0)


async def test_rtp_quirks_change_nothing_and_loss_is_counted(daemon, real_bank, client, people):
    process = daemon(real_bank)
    call = excerpt(people.calls("ann"), 0, 5)
    plain, shuffled = rtp_call(call), rtp_call(call, first=65400)  # which also wraps
    for at in range(3, len(shuffled) - 4, 7):
        shuffled[at : at + 4] = [shuffled[at + offset] for offset in (2, 0, 3, 1)]
    with_signalling = []
    for at, frame in enumerate(frames(call)):
        kind, payload = [(101, b"\x01\x0a\x00\xa0"), (13, b"\x40"), (96, b"\x02\x0a\x00\xa0")][at % 3]
        with_signalling += [rtp(frame, 2 * at, 160 * at), rtp(payload, 2 * at + 1, 160 * at, kind)]
    variants = {
        "plain": plain,
        "reordered": shuffled,
        "repeated": [packet for packet in plain for _ in range(2)],
        "decorated": rtp_call(call, csrcs=2, extension=b"12345678", padding=3),
        "signalling": [*with_signalling, b"\x80\xc8\x00\x06" + bytes(24)],
        "linear-10": rtp_call(Recording(call.samples, 8000, "s16be"), payload_type=10),
        "linear-11": rtp_call(Recording(call.samples, 8000, "s16be"), payload_type=11),
    }
    for name, packets in (variants | {"lossy": [p for at, p in enumerate(plain) if at % 25 != 7]}).items():
        await over_mqtt(client, name, packets)
        await asyncio.sleep(0.05)
    heard = await hear_to_end(client, len(variants) + 1)

    reference = heard.of("plain").verifications[-1]
    assert reference.decision == "accept"
    for name in variants:
        assert heard.of(name).verifications[-1].score == pytest.approx(reference.score, abs=2e-3), name
        assert heard.of(name)[-1].lost_s == 0, name
    lossy = heard.of("lossy")
    assert (lossy[-1].lost_s, lossy.verifications[-1].decision) == (0.2, "accept")
    assert lossy.verifications[-1].end_s == pytest.approx(reference.end_s, abs=0.15)
    assert "refused" not in process.log


async def test_rtp_trusts_each_packets_type_and_keeps_time_through_silence(daemon, real_bank, client, people):
    process = daemon(real_bank, rtp_payload_types='{"96": "s16be-16000"}')
    wide = Recording(excerpt(people.says("ann"), 0, 4).samples, 16000, "s16be")
    alaw = Recording(excerpt(people.calls("ann"), 0, 4).samples, 8000, "alaw")
    resumed = [rtp(frame, 200 + at, 160 * (700 + at) - 8000, 8) for at, frame in enumerate(frames(alaw))]
    await over_mqtt(client, "118", rtp_call(wide, payload_type=118))
    await over_mqtt(client, "96", rtp_call(wide, payload_type=96))
    await over_mqtt(client, "gap", rtp_call(alaw, payload_type=8) + resumed)
    await over_mqtt(client, "g729", rtp_call(alaw, payload_type=18))
    heard = await hear_to_end(client, 4)
    assert set(heard.of("118").names) == set(heard.of("96").names) == set(heard.of("gap").names) == {"ann"}
    assert (heard.of("gap").turns[-1].start_s >= 14, heard.of("gap")[-1].lost_s) == (True, 0)
    assert process.log.count("unknown RTP payload type 18") == 1


async def test_a_new_call_on_a_reused_rtp_port_inherits_no_accept(
    daemon, real_bank, client, people, port, sender
):
    daemon(real_bank, rtp=port)
    stream = client.stream("rtp", f"127.0.0.1-{sender.getsockname()[1]}")
    await asyncio.to_thread(send_datagrams, sender, rtp_call(people.calls("ann"), ssrc=1), port)
    await hear_until(client, lambda heard: heard.turns and heard.turns[-1].end_s > 9)
    await asyncio.sleep(1.6)
    await stream.claim("ann")  # for the next caller, whose audio has not begun
    await asyncio.sleep(0.2)
    await asyncio.to_thread(send_datagrams, sender, rtp_call(people.calls("bob"), ssrc=2), port)
    await stream.end()
    heard = await hear_to_end(client, 2)
    assert heard.states == [("ended", "replaced"), ("started", None), ("ended", "end")]
    alone = Bank(real_bank).verify("ann", people.calls("bob").samples, rate=8000)
    assert (set(heard.names), heard.verifications[-1].score) == ({"bob"}, pytest.approx(alone.score, abs=0.2))
    assert "accept" not in {each.decision for each in heard.verifications}


@pytest.mark.parametrize(("kind", "rate"), [(0x10, 8000), (0x12, 16000), (0x16, 48000)])
async def test_audiosocket(daemon, real_bank, client, people, port, kind, rate):
    daemon(real_bank, audiosocket=port)
    call_id, voice = uuid.uuid4(), people.says("cat")
    await client.stream("audiosocket", str(call_id)).claim("cat")
    await hear_until(client, lambda heard: heard.verifications)
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    audio = [
        audiosocket(kind, each) for each in frames(Recording(soxr.resample(voice.samples, 16000, rate), rate))
    ]
    data = b"".join([audiosocket(0x01, call_id.bytes), *audio[:9], audiosocket(0x03, b"5"), *audio[9:]])
    for start in range(0, len(data), 1001):
        writer.write(data[start : start + 1001])
        await writer.drain()
    assert await reader.readexactly(323) == audiosocket(0x10, bytes(320))  # keeps Asterisk from hanging up
    writer.write(audiosocket(0x00))
    heard = await hear_to_end(client)
    writer.close()
    assert (set(heard.names), heard.verifications[-1].decision) == ({"cat"}, "accept")


async def test_twilio_hears_the_inbound_track_and_checks_the_signature(
    daemon, real_bank, client, people, port
):
    url, token = "wss://voice.example.com/twilio", "token-1234"
    process = daemon(real_bank, websocket=port, twilio_url=url, twilio_token=token)
    for path, headers in (
        ("twilio", {}),
        ("twilio", {"X-Twilio-Signature": "AAAA"}),
        ("freeswitch/a?rate=8000", {}),
    ):
        with pytest.raises(InvalidStatus, match="403"):
            await connect(f"ws://127.0.0.1:{port}/{path}", additional_headers=headers, proxy=None)
    signed = {
        "X-Twilio-Signature": base64.b64encode(hmac.digest(token.encode(), url.encode(), "sha1")).decode()
    }
    async with connect(f"ws://127.0.0.1:{port}/twilio", additional_headers=signed, proxy=None) as websocket:
        tracks = {"outbound": people.calls("bob"), "inbound": people.calls("ann")}
        for event in twilio_call("CA123", tracks, {"claim": "ann", "request_id": "r-1"}):
            await websocket.send(event)
    heard = (await hear_to_end(client)).of("CA123")
    last = heard.verifications[-1]
    assert (set(heard.names), last.feed, last.decision, last.request_id) == (
        {"ann"},
        "twilio",
        "accept",
        "r-1",
    )
    assert token not in process.log


async def test_freeswitch_in_mono_and_stereo(daemon, real_bank, client, people, port):
    process = daemon(real_bank, websocket=port)
    legs = np.column_stack([people.calls("bob").samples, people.calls("ann").samples])
    stereo = frames(Recording(legs.ravel(), 16000))
    for path, pieces in {
        "mono?rate=16000&claim=ann": frames(people.says("ann")),
        "second?rate=8000&channel=2": stereo,
        "undeclared?rate=8000&ms=20": stereo[:1],
    }.items():
        async with connect(f"ws://127.0.0.1:{port}/freeswitch/{path}", proxy=None) as websocket:
            await websocket.send("any metadata")
            for piece in pieces:
                await websocket.send(piece)
    heard = await hear_to_end(client, 3)
    assert set(heard.of("mono").names) == set(heard.of("second").names) == {"ann"}
    assert heard.of("mono").verifications[-1].decision == "accept"
    assert "twice the expected size" in process.log


async def test_freeswitch_is_let_in_and_web_pages_are_not(daemon, bank, port):
    daemon(bank, websocket=port, websocket_hosts="PBX-side.example")

    async def status(host, origin):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(
            f"GET /freeswitch/1?rate=8000 HTTP/1.1\r\nHost:{host}\r\n"
            "Upgrade:websocket\r\nConnection:upgrade\r\n"
            f"Sec-WebSocket-Key:{'A' * 22}==\r\nSec-WebSocket-Version:13\r\nOrigin:{origin}\r\n\r\n".encode()
        )
        with contextlib.closing(writer):
            return int((await reader.readline()).split()[1])

    for host in ("127.0.0.1", "[::1]", "localhost", "pbx-side.example"):
        assert await status(f"{host}:{port}", f"http://{host}:{port}") == 101, host
    for host, origin in (
        (f"rebound.example:{port}", f"http://rebound.example:{port}"),
        (f"127.0.0.1:{port}", "http://127.0.0.1:3000"),
        (f"127.0.0.1:{port}", "null"),
        (f"127.0.0.1:{port}", "http://["),
    ):
        assert await status(host, origin) == 403, origin


async def test_freeswitch_frames_may_be_longer_unless_their_pace_belies_it(daemon, bank, client, port):
    process = daemon(bank, websocket=port)

    async def stream(name, frame_ms, interval_s):
        with contextlib.suppress(ConnectionClosed):
            async with connect(
                f"ws://127.0.0.1:{port}/freeswitch/{name}?rate=8000&claim=slt", proxy=None
            ) as line:
                began = time.monotonic()
                for at, piece in enumerate(
                    frames(linear(excerpt(by_phone(synthetic("slt")), 0, 6)), frame_ms)
                ):
                    await asyncio.sleep(began + at * interval_s - time.monotonic())
                    await line.send(piece)

    await asyncio.gather(stream("30", 30, 0.03), stream("40", 40, 0.04), stream("doubled", 40, 0.02))
    heard = await hear_to_end(client, 3)
    assert [heard.of(name).verifications[-1].decision for name in ("30", "40")] == ["accept"] * 2
    assert heard.of("doubled").states[-1] == ("ended", "connection_lost")
    assert heard.of("doubled").verifications[-1].decision != "accept"
    assert "the rate or the mix is wrong" in process.log


@pytest.mark.parametrize("feed", ["audiosocket", "freeswitch"])
async def test_a_quiet_call_stays_open_and_a_broken_one_loses_its_accept(daemon, bank, client, port, feed):
    daemon(bank, stream_idle_s=0.5, **{"websocket" if feed == "freeswitch" else feed: port})
    call_id, pieces = uuid.uuid4(), frames(linear(by_phone(synthetic("slt"))))
    if feed == "audiosocket":
        _, line = await asyncio.open_connection("127.0.0.1", port)
        line.write(audiosocket(0x01, call_id.bytes))
    else:
        line = await connect(f"ws://127.0.0.1:{port}/freeswitch/{call_id}?rate=8000", proxy=None)
    await client.stream(feed, str(call_id)).claim("slt")
    await asyncio.sleep(6)  # past the time that a connection has to name its call, too
    for piece in pieces:
        line.write(audiosocket(0x10, piece)) if feed == "audiosocket" else await line.send(piece)
    heard = await hear_until(
        client, lambda heard: "accept" in {each.decision for each in heard.verifications}
    )
    assert heard.states == [("started", None)]
    line.write(audiosocket(0x42)) if feed == "audiosocket" else line.transport.abort()
    last = (await hear_to_end(client)).verifications[-1]
    assert (last.decision, last.reason, last.final) == ("inconclusive", "connection_lost", True)
    line.transport.abort()


@pytest.mark.parametrize(
    "options",
    [
        "-ar 44100 -ac 1 -af arealtime=speed=4",
        "-ar 44100 -ac 2 -af arealtime=speed=4",
        "-ac 1 -af aresample=44100,asetnsamples=160,arealtime",
        "-ac 1 -af aresample=8000,arealtime -payload_type 11",
    ],
)
async def test_l16_from_ffmpeg_is_heard_at_its_own_rate(daemon, bank, client, port, needs, options, tmp_path):
    needs("ffmpeg")
    daemon(bank, rtp=port, stream_idle_s=1)
    ffmpeg = await asyncio.create_subprocess_exec(
        *("ffmpeg", "-v", "error", "-i", save(excerpt(synthetic("rms"), 0, 4), tmp_path / "rms.wav")),
        *(*options.split(), "-c:a", "pcm_s16be", "-f", "rtp", "-rtpflags", "skip_rtcp"),
        f"rtp://127.0.0.1:{port}?localaddr=127.0.0.1",
        stdout=subprocess.DEVNULL,
    )
    heard = await hear_to_end(client)
    assert (await ffmpeg.wait(), set(heard.names)) == (0, {"rms"})
    assert heard.turns[-1].end_s == pytest.approx(4, abs=0.5)


async def test_two_legs_in_wav_messages_are_never_mixed(daemon, real_bank, client, people):
    process = daemon(real_bank, feed='{"chosen": {"channel": 2}}')
    first, second = people.calls("bob").samples[:40000], people.calls("ann").samples[:40000]
    legs = np.column_stack([np.r_[first, 0 * second], np.r_[0 * first, second]])
    for feed in ("chosen", "unchosen"):
        async with client.stream(feed, feed) as stream:
            for start in range(0, len(legs), 512):
                await stream.send(wav_bytes(legs[start : start + 512], 8000), "wav")
    heard = await hear_to_end(client, 2)
    assert (set(heard.of("chosen").names), "ann" in heard.of("unchosen").names) == ({"ann"}, False)
    assert "channels hold different sounds" in process.log


async def test_a_wav_message_may_have_a_placeholder_length(daemon, real_bank, client, people):
    daemon(real_bank)
    data = wav_bytes(people.calls("ann").samples, 8000)
    lengths = {"ffmpeg": b"\xff\xff\xff\xff", "arecord": b"\x00\x00\x00\x80", "crashed": bytes(4)}
    for name, length in lengths.items():
        async with client.stream("test", name) as stream:
            await stream.send(data[:4] + length + data[8:40] + length + data[44:], "wav")
    heard = await hear_to_end(client, len(lengths))
    assert [set(heard.of(name).names) for name in lengths] == [{"ann"}] * len(lengths)


async def test_garbage_closes_only_its_own_connection(daemon, real_bank, client, people):
    tcp, web, proxy = free_port(), free_port(), free_port()
    async with await asyncio.start_server(lambda *pair: upstream.append(pair), "127.0.0.1") as service:
        upstream, address = [], service.sockets[0].getsockname()[1]
        rooms = f'{{"hall": {{"listen": {proxy}, "upstream": {address}}}}}'
        process = daemon(real_bank, audiosocket=tcp, websocket=web, wyoming=rooms)
        _, good = await asyncio.open_connection("127.0.0.1", tcp)
        good.write(audiosocket(0x01, (good_id := uuid.uuid4()).bytes))
        named = audiosocket(0x01, uuid.uuid4().bytes)
        bad = [
            (tcp, b"GET / HTTP/1.1\r\n\r\n"),
            (tcp, named + audiosocket(0x42, b"?")),
            (tcp, named + audiosocket(0xFF, b"\x01")),
            (web, b"\x00\xff garbage\r\n\r\n"),
            (proxy, b"garbage\n"),
            (proxy, b'{"type": "audio-chunk", "payload_length": 99999999999}\n'),
        ]
        for count, (port, data) in enumerate(bad, 1):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(data)
            await asyncio.wait_for(reader.read(), 10)
            writer.close()
            await asyncio.to_thread(process.wait_for_log, "closed a", count)
        good.writelines(
            [*(audiosocket(0x10, f) for f in frames(linear(people.calls("ann")))), audiosocket(0)]
        )
        for message in ("not json", b"x" * 70000):
            async with connect(f"ws://127.0.0.1:{web}/twilio", proxy=None) as websocket:
                await websocket.send(message)
                with pytest.raises(ConnectionClosed):
                    await websocket.recv()
        with pytest.raises(InvalidStatus, match="403"):
            await connect(f"ws://127.0.0.1:{web}/twilio", origin="https://page.example", proxy=None)
        heard = await hear_to_end(client, 3)
        for _, writer in [*upstream, (None, good)]:
            writer.close()
    assert set(heard.of(str(good_id)).names) == {"ann"}
    assert process.log.count("closed a") == len(bad) + 3


async def test_connections_that_name_no_call_and_those_past_the_limit_are_closed(daemon, bank, port):
    process = daemon(bank, audiosocket=port, websocket=(web := free_port()), stream_idle_s=1, max_streams=1)
    async with connect(f"ws://127.0.0.1:{web}/twilio", proxy=None) as websocket:
        with pytest.raises(ConnectionClosed):
            await asyncio.wait_for(websocket.recv(), 10)
    connections = [await asyncio.open_connection("127.0.0.1", port) for _ in range(66)]
    connections[0][1].write(audiosocket(0x01, uuid.uuid4().bytes))
    await asyncio.to_thread(process.wait_for_log, "AudioSocket: it named no call")
    assert "WebSocket: it named no call" in process.log
    assert process.log.count("there are too many") == 1
    for _, writer in connections:
        writer.close()


def test_listeners_are_off_until_configured_and_then_on_loopback(daemon, bank, port):
    assert "listening for" not in daemon(bank).log
    assert f"listening for AudioSocket on 127.0.0.1:{port}" in daemon(bank, audiosocket=port).log


async def test_mosquitto_pub_and_sub_are_enough(daemon, real_bank, broker, people, needs, tmp_path):
    needs("mosquitto_pub")
    daemon(real_bank)
    (tmp_path / "call.ulaw").write_bytes(wire(people.calls("dan")))
    server = ["-h", "127.0.0.1", "-p", str(broker.port)]
    command = [
        "mosquitto_sub",
        *server,
        "-v",
        "-W",
        "30",
        "-t",
        "speakerd/out/+/+/identification",
        "-t",
        "speakerd/status/+",
    ]
    sub = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
    assert b"online" in await sub.stdout.readline()
    topic = "speakerd/in/shell/1/audio/mulaw-8000"
    await (
        await asyncio.create_subprocess_exec(
            "mosquitto_pub", *server, "-t", topic, "-f", tmp_path / "call.ulaw"
        )
    ).wait()
    while b'"identified"' not in (line := await sub.stdout.readline()):
        assert line
    sub.kill()
    await sub.wait()
    assert b'"speaker":"dan"' in line.partition(b"runner_up")[0]
