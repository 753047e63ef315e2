"""Enrolling from live audio, and correcting it, over MQTT."""

import asyncio
import json
import shutil

import pytest

from speakerd import Bank
from speakerd.config.settings import Settings
from speakerd.daemon.recent_audio import RecentAudio
from speakerd.daemon.streams import Streams
from speakerd.models.streaming.engine import Engine
from support.assistant import dictate
from support.processes import free_port
from support.speech import by_phone, call, excerpt, hear_to_end, hear_until, joined, wire
from support.wire import command, replies


@pytest.fixture
def family(real_bank, tmp_path):
    return shutil.copy(real_bank, tmp_path)


async def begin(admin, **fields):
    await admin.publish("speakerd/admin/main/enroll", json.dumps(fields), 1)
    assert json.loads((await anext(admin.messages)).payload)["status"] == "progress"


async def test_a_room_is_enrolled_across_utterances_from_just_after_one(
    daemon, family, admin, client, people, speech_to_text
):
    port, voice = free_port(), people.enrols("stranger")
    daemon(
        family,
        admin_commands=True,
        wyoming=json.dumps({"hall": {"listen": port, "upstream": speech_to_text[0]}}),
    )
    room = {"feed": "wyoming", "stream": "hall"}
    await dictate(port, excerpt(people.says("bob"), 0, 2))
    await begin(admin, speaker="eve", speech_s=17, **room)
    assert (await command(admin, "enroll", speaker="other", **room))[-1]["cause"] == "busy"
    for at in range(0, 30, 3):
        await dictate(port, excerpt(voice, at, at + 3))
    *progress, done = await replies(admin)
    assert (len(progress) > 15, done["status"], done["enrolment"]["state"]) == (True, "done", "enrolled")
    clips = (await command(admin, "show", speaker="eve"))[-1]["clips"]
    assert (len(clips) > 6, {each["source"] for each in clips}) == (True, {"wyoming/hall"})
    await dictate(port, people.reads_on("stranger"))
    await hear_until(client, lambda heard: "eve" in heard.names)

    await begin(admin, speaker="gone", **room)
    await dictate(port, people.says("cat"))
    await admin.publish("speakerd/admin/main/cancel", json.dumps(room), 1)
    endings = [(await replies(admin))[-1] for _ in range(2)]
    assert {(each["command"], each["cause"]) for each in endings} == {
        ("cancel", None),
        ("enroll", "cancelled"),
    }

    await begin(admin, speaker="slow", timeout_s=2, **room)
    await dictate(port, excerpt(people.says("cat"), 0, 2))
    assert (await replies(admin))[-1]["enrolment"]["state"] == "enrolling"
    listed = (await command(admin, "list"))[-1]
    assert (listed["speakers"], list(listed["enrolling"])) == (["ann", "bob", "cat", "dan", "eve"], ["slow"])


async def test_short_calls_add_up_and_a_strangers_does_not(daemon, family, admin, client, people):
    daemon(family, admin_commands=True)
    voice, outcomes = by_phone(people.enrols("stranger")), []
    for at, recording in enumerate([excerpt(voice, 0, 2.5), excerpt(voice, 2.5, 12), people.calls("dan")]):
        await begin(admin, speaker="eve", feed="test", stream=str(at))
        await call(client, str(at), recording, speed=100)
        reply = (await replies(admin))[-1]
        outcomes.append(reply["cause"] or reply["enrolment"]["state"])
    assert outcomes == ["enrolling", "enrolled", "different_voice"]

    clip = (await command(admin, "show", speaker="eve"))[-1]["clips"][1]["id"]
    for name, fields in {
        "delete-clip": {"clip": clip},
        "update": {"retention_days": 7},
        "rename": {"to": "Eve"},
    }.items():
        assert (await command(admin, name, speaker="eve", **fields))[-1]["status"] == "done"
    details = (await command(admin, "show", speaker="Eve"))[-1]["details"]
    assert (details["state"], details["retention_days"]) == ("enrolling", 7)


async def test_that_was_bob_and_a_call_enrolled_from_what_was_heard(daemon, family, admin, client, people):
    daemon(family, admin_commands=True, recent_audio_s=60)
    await call(client, "talk", joined(people.calls("bob"), 2, people.calls("cat")), speed=100)
    turns = (await hear_to_end(client)).turns
    where = {"feed": "test", "stream": "talk", "speaker": "bob"}
    assert (await command(admin, "correct", **where))[-1]["cause"] == "different_voice"  # the latest is Cat's
    added = (await command(admin, "correct", session=turns[0].session, turn=1, **where))[-1]
    assert added["speech_s"] == pytest.approx(turns[0].speech_s, abs=1)
    assert (await command(admin, "correct", turn=99, **where))[-1]["cause"] == "not_found"

    await call(client, "new", by_phone(people.enrols("stranger")), speed=100)
    await hear_to_end(client)
    assert (await command(admin, "enroll", speaker="eve", feed="test", stream="new", heard=True))[-1][
        "speech_s"
    ] > 17
    assert Bank(family).verify("eve", people.reads_on("stranger")).decision == "accept"


async def test_by_default_no_audio_is_kept(daemon, family, admin, client, people):
    daemon(family, admin_commands=True)
    await call(client, "talk", people.calls("bob"), speed=100)
    await hear_to_end(client)
    for name, more in (("correct", {}), ("enroll", {"heard": True})):
        reply = (await command(admin, name, feed="test", stream="talk", speaker="bob", **more))[-1]
        assert reply["cause"] == "no_recent_audio"


async def test_recent_audio_is_bounded_in_bytes_and_in_time(scorer, people):
    settings, voice, address = (
        Settings(recent_audio_s=0.5, recent_audio_mb=0.05),
        people.calls("bob"),
        ("a", "b"),
    )
    recent, streams = RecentAudio(settings), Streams(Engine(scorer), settings, lambda _: None)
    streams.on_open.append(recent.on_open)
    (stream := streams.get(address)).write(voice.format, wire(voice))
    streams.engine.advance([stream.session])
    kept = recent.heard(address, None)
    assert (30_000 < sum(len(each.data) for each in kept) <= 50_000, kept[-1].position > 450) == (True, True)
    await asyncio.sleep(0.6)
    assert recent.heard(address, None) == []
