"""Real recordings, replayed as streams through a real broker to a real daemon."""

import asyncio
import io

import pytest
import soundfile
import soxr

from speakerd.client import Identification
from speakerd.dsp.audio.files import Recording
from support.processes import json_lines, speakerd
from support.speech import Heard, by_phone, call, excerpt, hear_to_end, hear_until, joined, save, wire


async def test_the_name_comes_while_a_paced_mulaw_call_is_still_going(
    daemon, real_bank, client, people, tmp_path
):
    daemon(real_bank)
    wav = save(people.calls("ann"), tmp_path / "ann.wav")
    playing = asyncio.create_task(client.stream("trunk", "call-1").play(wav))
    named = (await hear_until(client, lambda heard: heard.names))[-1]
    assert not playing.done()
    playing.cancel()
    assert (named.speaker, named.feed, named.stream, named.final) == ("ann", "trunk", "call-1", False)


@pytest.mark.parametrize("recogniser", ["multicondition", "sphericity"])
async def test_the_papers_recognisers_decide_live(daemon, real_bank, client, people, recogniser):
    daemon(real_bank, recogniser=recogniser)
    # Each abstains on most calls, so this is one that it can decide.
    caller, line = {"multicondition": ("dan", by_phone), "sphericity": ("bob", lambda voice: voice)}[
        recogniser
    ]
    for claim in ("bob", "dan"):
        await call(client, claim, line(people.reads_on(caller)), claim, speed=100)
    heard = await hear_to_end(client, 2)
    assert set(heard.names) == {caller}
    assert {each.claim for each in heard.verifications if each.decision == "accept"} == {caller}


async def test_calls_side_by_side_get_their_own_decisions(daemon, real_bank, client, people):
    daemon(real_bank)
    calls = {
        "true": ("ann", "ann"),
        "false": ("bob", "cat"),
        "stranger": ("stranger", "ann"),
        "new": ("dan", "eve"),
    }
    await asyncio.gather(
        *(call(client, name, people.calls(who), claim) for name, (who, claim) in calls.items())
    )
    heard = await hear_to_end(client, len(calls))

    assert set(heard.of("true").names) == {"ann"}
    assert heard.of("true").verifications[-1].decision == "accept"
    assert set(heard.of("false").names) <= {"bob"}
    assert not heard.of("stranger").names
    for impostor in ("false", "stranger"):
        assert "accept" not in {each.decision for each in heard.of(impostor).verifications}
    assert {each.decision for each in heard.of("new").verifications} == {"not_enrolled"}
    for name in calls:
        messages = heard.of(name)
        assert [each.seq for each in messages] == list(range(1, len(messages) + 1))
        assert len({each.session for each in messages}) == 1
        assert messages.states == [("started", None), ("ended", "end")]
        assert [each.final for each in messages.verifications].index(True) == len(messages.verifications) - 1


async def test_the_daemon_publishes_what_identify_prints(daemon, real_bank, client, people, tmp_path):
    daemon(real_bank)
    wav = save(joined(people.calls("ann"), 1.5, people.calls("bob")), tmp_path / "two.wav")
    await call(client, "two", wav)
    live = (await hear_to_end(client)).turns
    (offline,) = json_lines(speakerd("identify", "--bank", real_bank, "--json", wav))

    assert (live[0].speaker, live[-1].speaker) == ("ann", "bob")
    fields = ("turn", "decision", "speaker", "speech_s", "start_s", "end_s", "score")
    assert [[getattr(turn, field) for field in fields] for turn in live] == [
        pytest.approx([turn[field] for field in fields], abs=2e-3) for turn in offline["turns"]
    ]


async def test_every_format_is_understood(daemon, real_bank, client, people):
    daemon(real_bank)
    wide, line = people.says("cat"), people.calls("cat")
    studio = Recording(soxr.resample(wide.samples, wide.rate, 44100), 44100)
    for each in (wide, studio, Recording(line.samples, 8000, "alaw"), Recording(line.samples, 8000)):
        await call(client, str(each.format), each, speed=50)
    async with client.stream("test", "wav") as stream:
        for second in range(10):
            soundfile.write(
                file := io.BytesIO(), excerpt(wide, second, second + 1).samples, wide.rate, format="WAV"
            )
            await stream.send(file.getvalue(), "wav")
    heard = await hear_to_end(client, 5)
    for name in ("s16le-16000", "s16le-44100", "alaw-8000", "s16le-8000", "wav"):
        assert set(heard.of(name).names) == {"cat"}, name


async def test_a_prompt_between_pause_and_resume_is_not_heard(daemon, real_bank, client, people):
    daemon(real_bank)
    async with client.stream("test", "ivr") as stream:
        await stream.pause()
        await stream.send(wire(people.calls("bob")))
        await stream.resume()
        await stream.send(wire(people.calls("ann")))
    heard = await hear_to_end(client)
    assert set(heard.names) == {"ann"}
    assert heard.turns[0].start_s >= 10


async def test_a_late_claim_is_answered_from_the_speech_before_it(daemon, real_bank, client, people):
    daemon(real_bank)
    async with client.stream("test", "late") as stream:
        await stream.send(wire(people.calls("ann")))
        await stream.claim("ann", request_id="r-7")
    first = (await hear_to_end(client)).verifications[0]
    assert (first.decision, first.claim, first.request_id) == ("accept", "ann", "r-7")
    assert first.score >= first.threshold


async def test_a_sender_that_goes_quiet_closes_its_turn_and_then_its_stream(
    daemon, real_bank, client, people
):
    daemon(real_bank, stream_idle_s=1.5)
    await client.stream("test", "dropped").play(excerpt(people.calls("ann"), 0, 5), speed=10)
    heard = await hear_until(client, lambda heard: heard.turns)
    assert heard.turns[0].speaker == "ann"
    assert Heard(heard + await hear_to_end(client)).states == [("started", None), ("ended", "idle")]


async def test_replay_and_watch_show_the_decisions(daemon, start, real_bank, broker, people, tmp_path):
    daemon(real_bank)
    watch = start("watch", "--broker", broker.url)
    watch.wait_for_log("watching")
    wav = save(people.calls("ann"), tmp_path / "a call #1.wav")
    result = speakerd("replay", "--broker", broker.url, "--claim", "ann", "--speed", 30, "--json", wav)
    assert result.returncode == 0
    finals = {line["kind"]: line for line in json_lines(result) if line.get("final")}
    assert (finals[Identification.kind]["speaker"], finals["verification"]["decision"]) == ("ann", "accept")
    watch.wait_for_log("verification, final  ann: accept")
