"""Changing the bank under a running daemon."""

import asyncio
import json
import shutil

import pytest

from speakerd.models.scoring.model import RECOGNISERS
from support.processes import json_lines, speakerd
from support.speech import (
    VOICES,
    by_phone,
    call,
    excerpt,
    hear_to_end,
    hear_until,
    joined,
    synthetic,
    wire,
)
from support.wire import command, replies


@pytest.mark.parametrize("recogniser", RECOGNISERS)
async def test_a_change_to_the_bank_leaves_no_gap_in_a_stream(daemon, bank, client, recogniser):
    process, audio = daemon(bank, recogniser=recogniser, turn_silence_s=60), wire(by_phone(synthetic("slt")))
    async with client.stream("test", "through") as stream:
        await stream.claim("slt")
        await stream.send(audio[:40000])
        speakerd("forget", "--bank", bank, "awb")
        process.wait_for_log("changed: 2 speakers")
        speakerd(
            "enroll", "--bank", bank, "another", VOICES / "awb-enrol.opus"
        )  # with the default recogniser
        process.wait_for_log("changed: 3 speakers")
        await stream.send(audio[40000:])
    async with client.stream("test", "after") as stream:
        await stream.claim("slt")
        await stream.send(audio)
    heard = await hear_to_end(client, 2)
    through, after = (heard.of(name).verifications[-1] for name in ("through", "after"))
    assert (through.score, through.speech_s) == (pytest.approx(after.score, abs=2e-3), after.speech_s)


async def test_enrolling_and_forgetting_reach_a_claim_that_is_already_made(daemon, bank, client, people):
    daemon(bank)
    stream = client.stream("test", "held")
    await stream.claim("ann")
    await stream.send(wire(people.calls("ann")))

    async def becomes(decision):
        heard = await hear_until(
            client, lambda h: h.verifications and h.verifications[-1].decision == decision
        )
        return heard.verifications[-1].reason

    await becomes("not_enrolled")
    speakerd("enroll", "--bank", bank, "ann", people.enrolment("ann"))
    await becomes("accept")
    speakerd("forget", "--bank", bank, "ann")
    assert await becomes("not_enrolled") == "forgotten"


async def test_commands_are_off_by_default(daemon, bank, admin):
    daemon(bank)
    before = bank.read_bytes()
    for name, fields in {
        "forget": {"speaker": "slt"},
        "list": {},
        "enroll": {"speaker": "x", "feed": "a", "stream": "b"},
    }.items():
        (reply,) = await command(admin, name, **fields)
        assert (reply["status"], reply["speakers"], "admin_commands" in reply["reason"]) == (
            "failed",
            None,
            True,
        )
    assert bank.read_bytes() == before


async def test_passive_enrolment_list_and_forget(daemon, bank, admin, client, people):
    daemon(bank, admin_commands=True, feed='{"test": {"group": "acme"}}')

    async def enrol(speaker, stream, recording):
        fields = {"speaker": speaker, "feed": "test", "stream": stream, "request_id": stream}
        await admin.publish("speakerd/admin/main/enroll", json.dumps(fields), 1)
        await call(client, stream, recording, speed=100)
        await hear_to_end(client)
        return await replies(admin)

    ann, bob = (by_phone(people.enrols(name)) for name in ("ann", "bob"))
    *progress, result = await enrol("ann", "first", ann)
    assert len(progress) > 5
    assert [each["speech_s"] for each in progress] == sorted(each["speech_s"] for each in progress)
    assert (result["status"], result["request_id"], result["speech_s"] >= 18) == ("done", "first", True)
    await call(client, "later", people.calls("ann"), speed=100)
    assert set((await hear_to_end(client)).names) == {"ann"}

    assert (
        "two people"
        in (await enrol("pair", "both", joined(excerpt(bob, 0, 10), excerpt(ann, 0, 10))))[-1]["reason"]
    )
    assert "outside this feed's group" in (await enrol("slt", "theft", bob))[-1]["reason"]
    assert (await command(admin, "list"))[-1]["speakers"] == ["ann", "awb", "rms", "slt"]
    assert (await command(admin, "forget", speaker="ann", opt_out=True))[-1]["status"] == "done"
    assert "opted out" in (await enrol("ann", "again", ann))[-1]["reason"]
    assert (await command(admin, "list"))[-1]["speakers"] == ["awb", "rms", "slt"]


async def test_a_feed_knows_only_its_group_and_may_give_no_names(daemon, real_bank, client, people, tmp_path):
    bank = shutil.copy(real_bank, tmp_path)
    speakerd("bank", "group", "--bank", bank, "acme", "bob", "cat")
    daemon(bank, feed='{"acme": {"group": "acme"}, "+": {"verify_only": true}}')
    await call(client, "outsider", people.calls("ann"), "ann", feed="acme", speed=100)
    await call(client, "member", people.calls("cat"), feed="acme", speed=100)
    await call(client, "nameless", people.calls("ann"), "ann", feed="other", speed=100)
    heard = await hear_to_end(client, 3)
    outsider = heard.of("outsider")
    assert {each.decision for each in outsider.verifications} == {"not_enrolled"}
    assert (outsider.names, {turn.runner_up.speaker for turn in outsider.turns} <= {"bob", "cat"}) == (
        [],
        True,
    )
    assert set(heard.of("member").names) == {"cat"}
    assert {each.kind for each in heard.of("nameless")} == {"state", "verification"}
    assert heard.of("nameless").verifications[-1].decision == "accept"


async def test_instances_share_the_feeds_and_notice_an_overlap(daemon, bank, client):
    first, second = daemon(bank, instance="a", feeds="one,two"), daemon(bank, instance="b", feeds="three")
    for feed in ("one", "three"):
        await call(client, feed, excerpt(synthetic("slt"), 0, 3), feed=feed, speed=100)
    heard = await hear_to_end(client, 2)
    assert len({each.session for each in heard}) == 2
    third = daemon(bank, instance="c", feeds="two")
    first.wait_for_log("instance c also serves two")
    third.wait_for_log("instance a also serves two")
    assert "also serves" not in second.log


@pytest.mark.slow
async def test_two_daemons_share_a_postgres_bank_and_outlive_it(
    daemon, postgres, bank, admin, client, people, tmp_path
):
    url, control, _ = postgres
    daemon(url, admin_commands=True, feeds="one")
    second = daemon(url, instance="b", feeds="two")
    await admin.publish(
        "speakerd/admin/main/enroll", json.dumps({"speaker": "Zoë?%s", "feed": "one", "stream": "1"}), 1
    )
    await call(client, "1", people.enrols("ann"), feed="one", speed=100)
    assert (await replies(admin))[-1]["status"] == "done"
    await asyncio.to_thread(second.wait_for_log, "changed: 1 speaker\n")

    control("stop")
    second.wait_for_log("carrying on from memory")
    await call(client, "2", people.calls("ann"), feed="two", speed=100)
    assert set((await hear_to_end(client, 2)).of("2").names) == {"Zoë?%s"}

    control("start")
    for arguments in (["bank", "import", bank], ["forget", "awb"], ["bank", "export", tmp_path / "copy"]):
        assert speakerd(*arguments, "--bank", url).returncode == 0
    second.wait_for_log("the bank is back")
    assert [
        each["id"] for each in json_lines(speakerd("speakers", "--json", "--bank", tmp_path / "copy"))
    ] == ["Zoë?%s", "rms", "slt"]
    assert "hunter2" not in second.log
