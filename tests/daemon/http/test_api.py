"""The HTTP API of a real daemon."""

import asyncio
import csv
import io
import json
import sqlite3
import subprocess
import sys
from pathlib import Path

import aiohttp
import numpy as np
import pytest

from speakerd import Bank
from speakerd.dsp.audio.files import Recording
from support.processes import free_port, json_lines, one_line_error, speakerd
from support.speech import VOICES, by_phone, call, excerpt, hear_to_end, hear_until, save, synthetic, wire
from support.web import ADMIN, READER, TENANT, ask, serve_http, speaker_path

RMS = (VOICES / "rms-call.opus").read_bytes()


def test_it_never_runs_without_a_token(bank):
    result = speakerd(
        "run",
        "--bank",
        bank,
        env={"SPEAKERD_HTTP": str(free_port()), "SPEAKERD_EMBEDDED_PORT": str(free_port())},
    )
    assert (result.returncode, "needs a token" in result.stderr) == (2, True)


async def test_every_operation_wants_its_right_and_no_other_site_gets_in(daemon, bank, tmp_path):
    (tmp_path / "token").write_text("\ufefffrom-a-file\r\n")
    url, process = serve_http(daemon, bank, http_token_file=tmp_path / "token")
    paths = (await ask(url, "GET", "openapi.json", None))[1]["paths"]
    for path, methods in paths.items():
        for method, operation in methods.items():
            filled = path.removeprefix("/v1/").format(feed="a", stream="b", id="rms", clip="c")
            for token in (None, "wrong", "é"):
                status, problem = await ask(url, method, filled, token)
                assert (status, problem["cause"]) == (401, "unauthorized"), path
            changes = method != "get" and not path.endswith(
                ("claim", "announce", "end", "identify", "verify")
            )
            assert ("admin's token" in operation["description"]) == (changes or "backup" in path), path
            if changes:
                assert (await ask(url, method, filled, "from-a-file"))[0] == 403, path
    assert (await ask(url, "POST", "streams/a/b/announce", TENANT, {"source": "127.0.0.1:4000"}))[0] == 403
    foreign = {"Origin": "https://elsewhere.example", "Access-Control-Request-Method": "GET"}
    for method, path in (("OPTIONS", "/v1/speakers"), ("GET", "/")):
        async with aiohttp.request(method, url + path, headers=foreign) as response:
            assert not any(name.lower().startswith("access-control") for name in response.headers)
            assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    _, writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
    writer.write(f"GET / HTTP/1.1\r\nAuthorization Bearer {ADMIN}\r\n\r\n".encode())
    await asyncio.to_thread(process.wait_for_log, "sent no HTTP request")
    writer.close()
    assert not any(secret in process.log for secret in (ADMIN, TENANT, "from-a-file"))


async def test_a_claim_waits_for_its_verdict_which_is_kept_told_and_recorded(daemon, bank, client):
    url, _ = serve_http(daemon, bank)
    async with aiohttp.request(
        "GET", f"{url}/v1/events", headers={"Authorization": f"Bearer {READER}"}
    ) as events:
        claim = asyncio.create_task(
            ask(url, "POST", "streams/pbx/1/claim", READER, {"speaker": "rms"}, wait=20)
        )
        await hear_until(client, lambda heard: heard.verifications)
        assert not claim.done()
        stream = client.stream("pbx", "1")
        await stream.send(wire(by_phone(synthetic("rms"))))
        assert (await claim)[1]["decision"] == "accept"
        other = (await ask(url, "POST", "streams/pbx/1/claim", READER, {"speaker": "awb"}))[1]
        assert (other["claim"], other["decision"] in ("reject", "inconclusive")) == ("awb", True)
        await stream.end()
        await hear_to_end(client)
        told = []
        while not told or told[-1].get("state") != "ended":
            if (line := await events.content.readline()).startswith(b"data: "):
                told.append(json.loads(line[6:]))
    assert [each["seq"] for each in told] == list(range(1, len(told) + 1))
    assert (await ask(url, "POST", "streams/pbx/1/claim", READER, {"speaker": "rms"}))[1][
        "cause"
    ] == "stream_ended"
    status, latest = await ask(url, "GET", "streams/pbx/1", READER)
    assert (
        status,
        latest["state"],
        latest["verification"]["final"],
        latest["identification"]["speaker"],
    ) == (200, told[-1], True, "rms")
    assert (await ask(url, "GET", "streams", READER))[1] == [latest]

    record = (await ask(url, "GET", "history", READER, stream="1"))[1]
    assert sorted((each["event"], each["speaker"], each["interface"]) for each in record) == [
        ("accepted", "rms", "http"),
        ("verified", "awb", "http"),
        ("withdrawn", "rms", "http"),
    ]
    assert (await ask(url, "DELETE", "speakers/rms"))[0] == 204
    for path in ("history", "streams"):
        assert "rms" not in json.dumps((await ask(url, "GET", path))[1])


async def test_uploads_give_what_the_commands_give_and_any_name_stays_itself(daemon, bank, tmp_path):
    url, _ = serve_http(daemon, bank)
    (wanted,) = json_lines(speakerd("identify", "--bank", bank, "--json", VOICES / "rms-call.opus"))
    found = (await ask(url, "POST", "identify", READER, RMS))[1]
    assert (found.keys(), found["speaker"], found["score"]) == (wanted.keys(), "rms", wanted["score"])
    raw = wire(by_phone(synthetic("rms")))
    assert (await ask(url, "POST", "speakers/rms/verify", READER, raw, name="a.ulaw"))[1][
        "decision"
    ] == "accept"

    stranger, name = (VOICES / "kal16-call.opus").read_bytes(), "=cmd|{a/b}%2F <b>Zoë</b>"
    status, problem = await ask(url, "POST", "speakers/rms/clips", body=stranger)
    assert (status, problem["cause"]) == (409, "different_voice")
    assert (await ask(url, "POST", "speakers/new/clips", body=stranger, name="kal.opus"))[1][
        "state"
    ] == "enrolled"
    assert (await ask(url, "POST", "speakers/new/rename", body={"to": name}))[1]["id"] == name
    assert (await ask(url, "PATCH", speaker_path(name), body={"retention_days": 3}))[1]["retention_days"] == 3
    (clip,) = (await ask(url, "GET", f"{speaker_path(name)}/clips"))[1]
    assert (clip["source"], (await ask(url, "POST", "identify", body=stranger))[1]["speaker"]) == (
        "kal.opus",
        name,
    )

    (tmp_path / "backup").write_bytes((await ask(url, "GET", "backup"))[1])
    assert [each.id for each in Bank(tmp_path / "backup").speakers()] == [name, "awb", "rms", "slt"]
    table = (await ask(url, "GET", "history.csv", speaker=name))[1]
    assert {row["speaker"] for row in csv.DictReader(io.StringIO(table.decode("utf-8-sig")))} == {f"'{name}"}
    command = [
        Path(sys.executable).with_name("speakerd"),
        "history",
        "--bank",
        bank,
        "--csv",
        "--speaker",
        name,
    ]
    assert await asyncio.to_thread(subprocess.check_output, command) == table


async def test_limits_are_refused_with_their_cause(daemon, bank, tmp_path):
    url, _ = serve_http(daemon, bank)
    long = save(Recording(np.zeros(8000 * 700, np.float32), 8000), tmp_path / "long.flac").read_bytes()
    for body, outcome in (
        (long, (413, "too_long")),
        (b"not audio", (400, "bad_input")),
        (b"", (400, "bad_input")),
    ):
        status, problem = await ask(url, "POST", "identify", body=body)
        assert ((status, problem["cause"]), "/tmp" in problem["reason"]) == (outcome, False)
    assert "opt_ou" in (await ask(url, "DELETE", "speakers/rms", opt_ou="true"))[1]["reason"]

    async def announce(size):
        reader, writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
        writer.write(
            f"POST /v1/identify HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {READER}\r\n"
            f"Content-Length: {size}\r\n\r\n".encode()
        )
        return reader, writer

    reader, writer = await announce(1 << 30)
    assert b"413" in await asyncio.wait_for(reader.readline(), 5)
    stalled = [writer] + [(await announce(100))[1] for _ in range(8)]
    await ask(url, "GET", "streams")
    assert (await ask(url, "POST", "identify", body=b"x"))[1]["cause"] == "busy"
    for each in stalled:
        each.close()
    await ask(url, "GET", "streams")
    assert (await ask(url, "POST", "identify", body=RMS))[0] == 200


async def test_a_tenants_token_reaches_only_its_group(daemon, bank, client):
    speakerd("bank", "group", "--bank", bank, "acme", "awb")
    url, _ = serve_http(daemon, bank, feed='{"own": {"group": "acme"}}', recent_audio_s=60)
    for feed, voice in (("own", "awb"), ("other", "rms")):
        await call(client, "1", excerpt(synthetic(voice), 0, 5), voice, speed=100, feed=feed)
    await hear_to_end(client, 2)
    for path in ("streams", "readings", "speakers", "history", "history.csv", "health", "abilities"):
        status, body = await ask(url, "GET", path, TENANT)
        assert (status, any(word in repr(body) for word in ("rms", "slt", "other"))) == (200, False), path
    assert [each["feed"] for each in (await ask(url, "GET", "history", TENANT))[1]] == ["own", "own"]
    elsewhere = {"speaker": "awb", "feed": "other", "stream": "1"}
    for method, path, body in (
        ("GET", "streams/other/1", None),
        ("POST", "streams/other/2/claim", {"speaker": "rms"}),
        ("GET", "speakers/rms/clips", None),
        ("DELETE", "speakers/rms", None),
        ("POST", "enroll", elsewhere),
        ("POST", "correct", elsewhere),
    ):
        assert (await ask(url, method, path, TENANT, body))[0] == 404, path
    assert "rms" not in repr(await ask(url, "POST", "identify", TENANT, RMS, all_scores="true", feed="other"))
    assert (await ask(url, "POST", "speakers/rms/verify", TENANT, RMS))[1]["decision"] == "not_enrolled"
    assert [
        (await ask(url, method, path, TENANT, RMS))[0]
        for method, path in (("POST", "speakers/rms/clips"), ("GET", "backup"))
    ] == [409, 403]


async def test_a_locked_bank_stalls_no_call_and_its_record_is_written_later(daemon, bank, client):
    url, _ = serve_http(daemon, bank)
    (lock := sqlite3.connect(bank, isolation_level=None)).execute("BEGIN EXCLUSIVE")
    for name in "ab":
        await call(client, name, by_phone(synthetic("rms")), "rms", speed=100)
        assert (await hear_to_end(client)).verifications[-1].decision == "accept"
        await asyncio.sleep(1.1)
    lock.close()
    async with asyncio.timeout(20):
        while len((await ask(url, "GET", "history", feed="test"))[1]) < 4:  # noqa: ASYNC110
            await asyncio.sleep(0.1)


@pytest.mark.parametrize("is_asked_for", [False, True])
def test_names_are_recorded_only_on_request_and_not_for_ever(bank, is_asked_for):
    with Bank(bank, history_names=is_asked_for) as opened:
        opened.identify(synthetic("rms"))
        assert ("identified" in {each.event for each in opened.history("rms")}) == is_asked_for
    with Bank(bank, history_days=1e-9) as opened:
        opened.verify("awb", synthetic("awb"))
    assert [
        each["event"]
        for each in json_lines(speakerd("history", "--bank", bank, "--json", "--speaker", "awb"))
    ] == ["enrolled"]
    assert "give a time" in one_line_error(speakerd("history", "--bank", bank, "--since", "yesterday"))


def test_a_long_history_is_read_whole_across_pages(bank, monkeypatch):
    monkeypatch.setattr("speakerd.models.bank.history._PAGE", 2)
    with sqlite3.connect(bank) as database:
        for at, time in enumerate("11123334"):
            database.execute(
                "INSERT INTO history (time, event, interface, stream, expires) VALUES (?, ?, '', 's', '9')",
                (time, at),
            )
    assert sorted(each.event for each in Bank(bank).history(stream="s")) == list("01234567")


@pytest.mark.slow
def test_schemathesis_finds_no_fault(daemon, bank, tmp_path):
    url, _ = serve_http(daemon, bank)
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{url}/v1/openapi.json", "--no-color"),
        *(
            "-H",
            f"Authorization: Bearer {ADMIN}",
            "--seed",
            "1",
            "--max-examples",
            "8",
            "--phases",
            "fuzzing",
        ),
        *(
            "--exclude-path",
            "/v1/events",
            "--exclude-operation-id",
            "claim",
        ),  # both wait, and are tested above
        # No schema can say which bytes are audio or which text is an id, and a number is taken for an id.
        *("--exclude-checks", "positive_data_acceptance,negative_data_rejection"),
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stdout[-6000:]
