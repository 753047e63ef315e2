"""Every parser of ours, fed seeded damage: it may refuse, but only in the way that its caller expects."""

import asyncio
import contextlib
import json
import uuid
from dataclasses import asdict
from unittest.mock import Mock

import numpy as np
import pytest

from speakerd.config.broker import Broker
from speakerd.config.errors import SpeakerdError
from speakerd.config.loading import load_settings
from speakerd.config.messages import Claim, Enroll, from_json, to_json
from speakerd.config.settings import Settings
from speakerd.config.topics import MAX_PAYLOAD_BYTES
from speakerd.daemon.feeds import audiosocket, freeswitch, twilio, wyoming
from speakerd.daemon.feeds.native import NativeFeed
from speakerd.daemon.feeds.rtp import RtpFeed
from speakerd.daemon.feeds.wav import write_wav
from speakerd.daemon.mqtt import packets
from speakerd.daemon.service import load_engine
from speakerd.daemon.streams import Streams
from speakerd.daemon.tick import Ticker
from speakerd.dsp.audio.files import Recording
from speakerd.evaluation.datasets import read_trials
from speakerd.models.scoring.model import RECOGNISERS
from speakerd.models.streaming.engine import Engine
from speakerd.models.streaming.files import recognise
from support import wire
from support.speech import by_phone, excerpt, synthetic
from support.wire import wav_bytes


def damaged(sample, count=400):
    random = np.random.default_rng(len(sample))
    for _ in range(count):
        data = bytearray(sample)
        for _ in range(random.integers(1, 4)):
            at = int(random.integers(min(len(data), random.choice([60, 10**6])) + 1))
            size = int(random.integers(5))
            filling = [random.bytes(size), b"\xff" * size, b"", b"-1", b"9" * 30, b"[]", b'"', b"null"]
            data[at : at + size] = filling[random.integers(len(filling))]
        yield bytes(data[: random.integers(len(data) + 1)] if random.random() < 0.2 else data)


@pytest.fixture
def streams(bank):
    """Afterwards, all that they took in must go through the engine without a fault or a NaN."""
    settings, published = Settings(bank=bank), []
    streams = Streams(load_engine(settings), settings, published.append)
    yield streams
    for stream in list(streams.live.values()):
        streams.end(stream, "end")
    while streams.unfinished:
        Ticker(streams).tick(0)
    assert "fault" not in streams.refusals
    for message in published:
        json.dumps(vars(message), allow_nan=False, default=vars)


VOICE = excerpt(by_phone(synthetic("slt")), 1, 1.2)


@pytest.mark.parametrize(
    ("leaf", "sample"),
    [
        ("audio/rtp", wire.rtp(bytes(160), 1, 160, csrcs=1, extension=b"1234", padding=2)),
        ("audio/wav", wire.wav_bytes(np.column_stack([VOICE.samples] * 2), 8000)),
        ("claim", b'{"speaker": "slt", "request_id": "1"}'),
    ],
    ids=["rtp", "wav", "claim"],
)
def test_payloads(streams, leaf, sample):
    feed = NativeFeed(streams, RtpFeed(streams, "datagrams"))
    for at, payload in enumerate(damaged(sample)):
        feed.route(f"speakerd/in/test/{at % 20}/{leaf}").handle(payload)
    assert streams.refusals["bad_message"]
    assert streams.live


def test_topics(streams):
    for topic in damaged(b"speakerd/in/test/1/audio/s16le-16000"):
        NativeFeed(streams, RtpFeed(streams, "datagrams")).route(topic.decode(errors="replace")).handle(
            bytes(999)
        )
    assert streams.refusals["bad_message"] > 100


def test_audiosocket(streams):
    transports = []
    for data in damaged(wire.audiosocket(1, uuid.UUID(int=1).bytes) + wire.audiosocket(0x10, bytes(32)) * 3):
        call = audiosocket.Call(streams, set())
        call.connection_made(transport := Mock(is_closing=lambda: False))
        call.data_received(data)
        transports.append(transport.abort.called)
    assert set(transports) == {True, False}


async def test_websocket_calls(streams):
    async def messages(*each):
        for message in each:
            yield message

    _, start, media, *_ = (
        each.encode() for each in wire.twilio_call("CA1", {"inbound": VOICE}, {"claim": "slt"})
    )
    calls = [twilio.serve_twilio(messages(each, media), streams, []) for each in damaged(start)]
    calls += [twilio.serve_twilio(messages(start, each), streams, []) for each in damaged(media)]
    for path in damaged(b"/freeswitch/1?rate=8000&channel=2&claim=slt&ms=20"):
        calls.append(freeswitch.serve_freeswitch(path.decode("latin-1"), messages(bytes(640)), streams, []))
    assert {type(each) for each in await asyncio.gather(*calls, return_exceptions=True)} == {
        SpeakerdError,
        type(None),
    }


async def test_wyoming(streams):
    sound = b'"data": {"rate": 16000, "width": 2, "channels": 1}'
    sample = b'{"type": "audio-chunk", %s, "payload_length": 8}\n12345678' % sound
    refused = 0
    for data in damaged(sample, 1000):
        reader, utterances = asyncio.StreamReader(), wyoming._Utterances("hall", streams, ())
        reader.feed_data(b'{"type": "audio-start"}\n' + data)
        reader.feed_eof()
        try:
            while event := await wyoming._Capped(reader).event():
                utterances.on_event(event)
        except SpeakerdError:
            refused += 1
        utterances.end()
    assert 0 < refused < 1000


def reader_into(received):
    return packets.Reader(
        lambda topic: packets.Route(
            lambda payload: received.append((topic, payload)), lambda: received.append((topic, None))
        ),
        lambda kind, body: received.append((kind, body)),
    )


@pytest.mark.parametrize("seed", range(4))
def test_mqtt_packets_may_be_cut_anywhere(seed):
    random, received = np.random.default_rng(seed), []
    sizes = [0, 1, 120, 123, 124, 160, 16379, 16380, MAX_PAYLOAD_BYTES, MAX_PAYLOAD_BYTES + 1, 7]
    messages = [(f"t{at % 2}", random.bytes(size)) for at, size in enumerate(sizes)]
    data = b"".join(packets.publish(*each) + packets.publish("old", b"1", retain=True) for each in messages)
    data, reader, at = data + b"\x40\x02\x00\x07", reader_into(received), 0
    while at < len(data):
        size = int(10 ** random.uniform(0, 1 if at < 2000 else 5.5))
        reader.feed(data[at : at + size])
        at += size
    expected = [(topic, None if len(payload) > MAX_PAYLOAD_BYTES else payload) for topic, payload in messages]
    assert received == [*expected, (packets.PUBACK, b"\x00\x07")]


def test_damaged_mqtt_packets():
    received = []
    for data in damaged(packets.publish("a/b", bytes(130)) + b"\x40\x02\x00\x07" + packets.publish("c", b"")):
        with contextlib.suppress(ValueError):
            reader_into(received).feed(data)
    assert ("c", b"") in received


@pytest.mark.parametrize(
    ("parse", "sample"),
    [
        (
            lambda path: list(read_trials(path)),
            b'enrol,test,label\n"a b.wav",c.wav,target\na.wav d.wav nontarget\n',
        ),
        (load_settings, b'bank = "~/b"\nrtp = "[::1]:5004"\nconditions_db = [9]\n[feed.a]\ngroup = "g"\n'),
        (lambda path: Broker.from_url(path.read_text("latin-1")), b"mqtt://user:pass@[::1]:1883"),
        (
            lambda path: from_json(Enroll, path.read_bytes()),
            b'{"speaker": "a", "feed": "b", "stream": "c", "speech_s": 9}',
        ),
    ],
    ids=["trials", "settings", "url", "command"],
)
def test_texts(parse, sample, tmp_path):
    outcomes = set()
    for data in damaged(sample):
        (tmp_path / "file").write_bytes(data)
        try:
            outcomes.add(parse(tmp_path / "file") is not None)
        except SpeakerdError:
            outcomes.add(False)
    assert outcomes == {True, False}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("recogniser", RECOGNISERS)
def test_extreme_audio_gives_no_nan(bank, recogniser):
    settings, speech = Settings(bank=bank, recogniser=recogniser), synthetic("slt").samples[:60000]
    spike = np.zeros_like(speech)
    spike[::9000] = 1
    extremes = [
        0 * speech,
        0 * speech + 1,
        np.sign(speech),
        speech * 1e-12,
        speech * 9e9,
        spike,
        speech + spike * 1e9,
        np.tile(speech[20000:20400], 150),
    ]
    recordings = [Recording(each, rate) for each in extremes for rate in (8000, 16000)]
    for report in recognise(recordings, load_engine(settings).scorer, claim=Claim("slt"), every_claim=True):
        assert json.dumps(asdict(report.recognition()), allow_nan=False)
        assert json.dumps(vars(report.verification), allow_nan=False)
        assert to_json(report.verification)


def test_wavs_of_one_size_are_not_taken_for_each_other(scorer):
    streams, samples = Streams(Engine(scorer), Settings(), lambda _: None), np.linspace(-0.5, 0.5, 320)
    plain = wav_bytes(samples, 8000)
    shorter = wav_bytes(samples[:-8], 8000)
    tagged = plain[:36] + shorter[36:] + b"LIST" + (8).to_bytes(4, "little") + b"INFOabcd"
    for payload in (plain, plain, tagged, tagged, plain):
        write_wav(streams, ("feed", "call"), payload)
    (audio,) = streams.live["feed", "call"].inbox.events
    assert (len(tagged), audio.data) == (len(plain), plain[44:] * 2 + shorter[44:] * 2 + plain[44:])
