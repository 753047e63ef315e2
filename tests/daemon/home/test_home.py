"""Hermes, Wyoming and Home Assistant."""

import asyncio
import json
import re
import shutil
import struct

import pytest

from speakerd.config.settings import Settings
from speakerd.daemon.service import Service, load_engine
from support.assistant import dictate
from support.processes import free_port
from support.speech import call, excerpt, hear_to_end, hear_until, joined, next_payload
from support.wire import frames, mqtt


def hermes_wav(pcm, chunks=b"", riff_extra=0, data_factor=1):
    form = b"fmt " + struct.pack("<IHHIIHH", 16, 1, 1, 16000, 32000, 2, 16)
    body = b"WAVE" + form + chunks + b"data" + struct.pack("<I", len(pcm) * data_factor) + pcm
    return b"RIFF" + struct.pack("<I", len(body) + riff_extra) + body


async def satellite(client, site, recording, milliseconds=64, **quirks):
    for pcm in frames(recording, milliseconds):
        await client.publish(f"hermes/audioServer/{site}/audioFrame", hermes_wav(pcm, **quirks), 0)


async def test_hermes_satellites_with_all_their_quirks(daemon, real_bank, client, people):
    daemon(real_bank, hermes=True, stream_idle_s=1)
    voice, time_chunk = excerpt(people.says("ann"), 0, 4.096), b"time" + struct.pack("<IQ", 8, 1)
    quirks = {
        "plain": {},
        "short": {"milliseconds": 16},
        "timed": {"chunks": time_chunk},
        "esp32": {"milliseconds": 16, "riff_extra": 8, "data_factor": 2},
    }
    await satellite(client, "replayed", voice, chunks=time_chunk + b"rpid" + struct.pack("<I", 4) + b"abcd")
    for site, quirk in quirks.items():
        await satellite(client, site, voice, **quirk)
    heard = await hear_to_end(client, len(quirks))  # the audio just stops, as when a satellite is muted
    reference = heard.of("plain").turns[0]
    assert (reference.feed, reference.speaker, heard.of("replayed")) == ("hermes", "ann", [])
    for site in quirks:
        assert heard.of(site).turns[0].score == pytest.approx(reference.score, abs=2e-3), site


async def test_hermes_listening_makes_the_turns(daemon, real_bank, client, people):
    daemon(real_bank, hermes=True)
    session, ann = json.dumps({"siteId": "hall", "sessionId": None}).encode(), people.says("ann")
    for voice, ending in (
        (joined(excerpt(ann, 0, 3), 1.5, excerpt(ann, 3, 6)), "stopListening"),
        (people.says("bob"), "textCaptured"),
    ):
        await client.publish("hermes/asr/startListening", session, 0)
        await satellite(client, "hall", voice)
        await client.publish(f"hermes/asr/{ending}", session, 0)
        await satellite(client, "hall", excerpt(people.says("cat"), 0, 4))  # the assistant's answer
    await client.stream("hermes", "hall").end()
    assert [turn.speaker for turn in (await hear_to_end(client)).turns] == ["ann", "bob"]


async def test_wyoming_passes_everything_on_and_names_each_utterance_first(
    daemon, real_bank, broker, people, speech_to_text
):
    (upstream, received), port = speech_to_text, free_port()
    daemon(real_bank, wyoming=json.dumps({"kitchen": {"listen": port, "upstream": upstream}}))
    async with mqtt(broker) as watcher:
        await watcher.subscribe("speakerd/out/wyoming/kitchen/identification")
        for name in ("ann", "bob"):
            received.clear()
            sent, text = await dictate(port, excerpt(people.says(name), 0, 4))
            # Comes after the transcript, and through the same broker as the identity.
            await watcher.publish("speakerd/out/wyoming/kitchen/identification", b'{"final": true}')
            first = json.loads(await next_payload(watcher, "#", lambda payload: json.loads(payload)["final"]))
            assert (text, first.get("speaker")) == ("turn on the light", name)
            assert [(e.type, e.data or {}, e.payload) for e in received[1:]] == [
                (e.type, e.data, e.payload) for e in sent
            ]
            await next_payload(watcher, "#")


async def test_a_recogniser_fault_does_not_block_the_transcript(
    real_bank, broker, client, people, speech_to_text
):
    port = free_port()
    settings = Settings(
        bank=real_bank, broker=broker.url, wyoming={"hall": {"listen": port, "upstream": speech_to_text[0]}}
    )
    engine, stop = load_engine(settings), asyncio.Event()
    service = Service(settings, engine)
    engine.scorer.recogniser.statistics = lambda _: 1 / 0
    serving = asyncio.create_task(service.serve(stop))
    await service.ready.wait()
    assert (await dictate(port, people.says("ann")))[1] == "turn on the light"
    assert (await hear_until(client, lambda heard: len(heard.states) == 2)).states[-1] == ("refused", "fault")
    stop.set()
    await serving


async def test_home_assistant_discovers_rooms_but_not_calls(daemon, real_bank, broker, client, people):
    daemon(real_bank, home_assistant=True, home_feeds="house", home_speaker_s=0.5)
    async with mqtt(broker) as assistant:
        await assistant.subscribe([("homeassistant/device/#", 1), ("speakerd/room/#", 1)])
        await call(client, "call-1", people.calls("bob"), feed="trunk", speed=100)
        await call(
            client,
            "Zoë's room",
            joined(*[excerpt(people.says("ann"), 0, 4), 1.5] * 2),
            feed="house",
            speed=100,
        )
        announcement = await anext(assistant.messages)
        assert re.fullmatch(r"homeassistant/device/[a-zA-Z0-9_-]+/config", announcement.topic.value)
        config = json.loads(announcement.payload)
        assert (config["device"]["name"], config["origin"]["name"]) == ("speakerd Zoë's room", "speakerd")
        assert config["availability"] == [{"topic": "speakerd/status/main"}]
        components = config["components"]
        assert [each["platform"] for each in components.values()] == ["event", "sensor", "sensor"]
        assert len({each["unique_id"] for each in components.values()}) == 3

        for _ in range(2):  # the same person twice is two events
            event = json.loads(await next_payload(assistant, config["state_topic"]))
            assert event["event_type"] in components["speech"]["event_types"]
            assert (event["speaker"], 50 < event["confidence"] <= 100) == ("ann", True)
        sensor = components["last_speaker"]["state_topic"]
        assert [json.loads(await next_payload(assistant, sensor))["speaker"] for _ in range(2)] == [
            "ann",
            None,
        ]
        await assistant.publish("homeassistant/status", b"online")
        assert await next_payload(assistant, "homeassistant/device/#") == announcement.payload


async def test_the_proxy_drops_a_strangers_request_but_not_for_want_of_speech_or_while_enrolling(
    daemon, real_bank, admin, people, speech_to_text, neural_model, tmp_path
):
    bank = shutil.copy(real_bank, tmp_path / "bank")  # which gains the network's voiceprints
    proxy = {
        "listen": (port := free_port()),
        "upstream": speech_to_text[0],
        "only_enrolled": True,
        "tag_speaker": True,
    }
    daemon(bank, neural_model=neural_model, admin_commands=True, wyoming=json.dumps({"hall": proxy}))
    stranger, unknown = excerpt(people.says("stranger"), 0, 5), "turn on the light [speaker: unknown]"
    voices = (
        excerpt(people.says("bob"), 0, 5),
        stranger,
        excerpt(stranger, 1, 1.5),
        joined(people.says("bob"), people.says("cat")),
    )
    assert [(await dictate(port, each))[1] for each in voices] == [
        "turn on the light [speaker: bob]",
        "",
        unknown,
        unknown,
    ]
    await admin.publish(
        "speakerd/admin/main/enroll", json.dumps({"speaker": "eve", "feed": "wyoming", "stream": "hall"})
    )
    await next_payload(admin, "speakerd/reply/main")
    assert (await dictate(port, stranger))[1] == unknown
