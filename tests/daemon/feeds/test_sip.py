"""A fraud team's day, with real SIP calls through Kamailio and rtpengine."""

import contextlib
import json
from pathlib import Path

import pytest

from speakerd.dsp.audio.files import read_recording
from support.processes import free_port
from support.sip import Exchange
from support.speech import by_phone, excerpt, hear_until, next_payload
from support.web import READER, ask, serve_http

MUSIC = Path("/usr/share/asterisk/moh/manolo_camp-morning_coffee.wav")


@pytest.mark.slow
@pytest.mark.skipif(not MUSIC.exists(), reason="needs asterisk-moh-opsound-wav")
async def test_a_customer_enrols_and_is_verified_through_hold_and_fraudsters_are_not(
    daemon, real_bank, client, admin, people, neural_model, needs, tmp_path
):
    for program in ("kamailio", "rtpengine", "sipp"):
        needs(program)
    rules, port = {"trunk": {"verify_only": True, "watchlist": "fraud"}}, free_port()
    url, _ = serve_http(
        daemon,
        real_bank.copy_into(tmp_path),
        rtp=port,
        feed=json.dumps(rules),
        neural_model=neural_model,
        admin_commands=True,
    )
    assert (await ask(url, "DELETE", "speakers/bob"))[0] == 204
    listed = people.folder("cat").joinpath("same-1.opus").read_bytes()
    assert (await ask(url, "POST", "speakers/case-1/clips", body=listed, group="fraud"))[0] == 200

    async def latest(stream):
        return (await ask(url, "GET", f"streams/trunk/{stream}", READER))[1]

    async def hang_up(stream):
        assert (await ask(url, "POST", f"streams/trunk/{stream}/end", READER))[0] == 204
        return (await hear_until(client, lambda heard: ("ended", "end") in heard.of(stream).states)).of(
            stream
        )

    enrolment = by_phone(people.enrols("bob"))
    with contextlib.closing(Exchange(tmp_path, port, url, READER)) as exchange:
        exchange.start()
        async with exchange.call("first", ("sendrecv", enrolment)):
            command = {"speaker": "bob", "feed": "trunk", "stream": "first"}
            await admin.publish("speakerd/admin/main/enroll", json.dumps(command))
        await hang_up("first")
        reply = await next_payload(
            admin, "speakerd/reply/#", lambda each: json.loads(each)["status"] != "progress"
        )
        assert json.loads(reply)["status"] == "done"

        music = by_phone(excerpt(read_recording(MUSIC), 20, 28))
        parts = [("sendrecv", people.calls("bob")), ("sendonly", music), ("sendrecv", people.calls("bob", 1))]
        async with exchange.call("second", *parts) as reached:
            answer = await ask(url, "POST", "streams/trunk/second/claim", READER, {"speaker": "bob"}, wait=15)
            assert (answer[0], answer[1]["decision"]) == (200, "accept")
            await reached(3)
        assert (await latest("second"))["verification"]["decision"] == "accept"
        heard = await hang_up("second")
        assert (heard.verifications[-1].decision, heard.verifications[-1].end_s > 28) == ("accept", True)
        assert (heard.states, heard.names) == ([("started", None), ("ended", "end")], [])

        for stream, voice, claim, reason in (
            ("stranger", people.calls("stranger"), "bob", None),
            ("replay", excerpt(enrolment, 5, 11), "bob", "replay"),
            ("listed", people.calls("cat"), "cat", "watchlist"),
        ):
            async with exchange.call(stream, ("sendrecv", voice), claim=claim):
                pass
            heard = await hang_up(stream)
            assert "accept" not in [each.decision for each in heard.verifications]
            assert heard.verifications[-1].speech_s > 1
            assert reason in (None, heard.verifications[-1].reason)
        assert (await latest("listed"))["watchlist"]["speaker"] == "case-1"
