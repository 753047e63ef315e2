"""Wideband codecs, hold, transfer, reused ports and announced calls."""

import asyncio
import json
import socket

import pytest

from speakerd.config.errors import SpeakerdError
from speakerd.config.messages import Announcement, Claim
from speakerd.config.settings import Endpoint
from speakerd.daemon.feeds.rtp_socket import listen_for_rtp
from support.processes import free_port
from support.speech import excerpt, hear_until, joined, save, synthetic
from support.switchboard import Switchboard
from support.wire import rtp, rtp_call

PORT_STREAM = "127.0.0.1-4000"


@pytest.fixture
def says(people):
    return lambda voice, ssrc, first=0: rtp_call(excerpt(people.calls(voice), 0, 5), first, ssrc=ssrc)


def decisions(board, since=0):
    return [(each.decision, each.reason) for each in board.heard.verifications[since:]]


@pytest.fixture
def board(real_bank):
    return Switchboard(real_bank, rtp=5004)


def announce(board, stream="call", source="127.0.0.1:4000", claim="bob"):
    fields = {"source": source} | ({"claim": {"speaker": claim}} if claim else {})
    return board.send("announce", json.dumps(fields).encode(), stream=stream)


@pytest.mark.parametrize(
    ("options", "codec"),
    [
        ("-ar 16000 -c:a g722", None),
        ("-c:a libopus -ac 2 -payload_type 111", None),
        ("-c:a libopus -b:a 16k -application voip -payload_type 99", "opus"),
    ],
)
async def test_wideband_codecs_from_ffmpeg(daemon, bank, client, needs, tmp_path, options, codec):
    needs("ffmpeg")
    port, source = free_port(), free_port()
    daemon(bank, rtp=port)
    async with client.stream("trunk", "call-7") as stream:
        await stream.announce(f"127.0.0.1:{source}", codec)
        await stream.claim("slt")
        await hear_until(client, lambda heard: heard.verifications)
        target = f"rtp://127.0.0.1:{port}?localrtpport={source}&localrtcpport={free_port()}&rtcpport={port}&localaddr=127.0.0.1"
        file = save(voice := synthetic("slt"), tmp_path / "call.wav")
        command = [
            "ffmpeg",
            "-v",
            "error",
            "-readrate",
            "5",
            "-i",
            file,
            *options.split(),
            "-f",
            "rtp",
            target,
        ]
        assert await (await asyncio.create_subprocess_exec(*command)).wait() == 0
    heard = await hear_until(client, lambda heard: ("ended", "end") in heard.states)
    assert (heard.verifications[-1].decision, set(heard.names), heard[-1].lost_s) == ("accept", {"slt"}, 0)
    assert {each.stream for each in heard} == {"call-7"}
    assert heard.turns[-1].end_s == pytest.approx(len(voice.samples) / voice.rate, abs=1)


def test_damaged_opus_withdraws_the_accept_and_the_stream_goes_on(board, says):
    announce(board)
    assert board.datagrams(says("bob", 1)).decision == "accept"
    board.datagrams([rtp(b"\xff" * (at % 2) * 80, 250 + at, 32000, 111) for at in range(40)])
    assert decisions(board)[-1] == ("inconclusive", "audio_refused")
    assert board.heard.states == [("started", None), ("dropped", "an RTP packet is not valid opus")]


def test_an_announced_call_keeps_its_claim_and_each_new_audio_earns_its_own_accept(board, says):
    announce(board)
    assert board.datagrams(says("bob", 1)).decision == "accept"
    board.wait(40)
    since = len(board.heard.verifications)
    board.datagrams(says("bob", 1, first=250))
    assert decisions(board, since) == [("inconclusive", "hold_ended"), ("accept", None)]
    since = len(board.heard.verifications)
    board.datagrams(says("cat", 2))
    assert decisions(board, since)[0] == ("inconclusive", "source_changed")
    assert ("accept", None) not in decisions(board, since)
    announce(board, source="127.0.0.1:4002", claim=None)
    assert board.datagrams(says("bob", 3), port=4002).decision == "accept"
    board.send("end")
    board.datagrams(says("bob", 3, first=250), port=4002)
    assert board.heard.states == [("started", None), ("ended", "end")]
    assert {each.stream for each in board.heard} == {"call"}


def test_a_reused_port_is_not_answered_from_an_announced_call_that_was_never_ended(board, says):
    announce(board)
    board.datagrams(says("bob", 1))
    board.wait(40)
    since = len(board.heard.verifications)
    board.datagrams(says("cat", 2))
    announce(board, "next", claim="cat")
    assert board.datagrams(says("cat", 2, first=250)).decision == "accept"
    former = [each for each in board.heard.verifications[since:] if each.stream == "call"]
    assert {(each.decision, each.reason, each.score) for each in former} == {
        ("inconclusive", "source_changed", None)
    }
    assert board.heard.of("call").states[-1] == ("ended", "replaced")


@pytest.mark.parametrize(
    ("voice", "wait_s", "ssrc", "first", "is_ended", "outcome"),
    [
        ("bob", 40, 1, 250, False, "accept"),  # back from hold
        ("cat", 40, 1, 250, False, "reject"),  # someone else picks up the same phone
        ("bob", 0, 2, 0, False, "accept"),  # a transfer
        ("cat", 0, 2, 0, False, None),
        ("cat", 40, 1, 0, False, None),  # a sender that gives every call one SSRC
        ("bob", 5, 2, 0, False, None),
        ("bob", 40, 2, 0, False, None),
        ("bob", 40, 1, 250, True, None),
    ],
)
def test_an_unannounced_claim_follows_its_caller_and_nobody_else(
    board, says, voice, wait_s, ssrc, first, is_ended, outcome
):
    address = ("rtp", PORT_STREAM)
    board.streams.claim(address, Claim("bob"), "mqtt")
    session = board.datagrams(says("bob", 1)).session
    board.wait(wait_s)
    if is_ended:
        board.streams.hang_up(address)
    board.datagrams(says(voice, ssrc, first))
    board.streams.hang_up(address)
    board.settle()
    later = [each.decision for each in board.heard.verifications if each.session != session]
    assert (later[-1] if later else None, board.heard.states.count(("started", None))) == (outcome, 2)


@pytest.mark.parametrize(
    "fields", [{"source": "pbx:4000"}, {"source": "127.0.0.1"}, {"source": "[::1]:1", "codec": "g729"}]
)
def test_a_bad_announcement_says_why(board, fields):
    board.send("announce", json.dumps(fields).encode())
    ((state, reason),) = board.heard.states
    assert (state, reason.startswith("bad announcement")) == ("refused", True)


def test_a_daemon_without_an_rtp_port_takes_no_announcement(bank):
    with pytest.raises(SpeakerdError, match="set `rtp`"):
        Switchboard(bank).rtp.announce(("trunk", "call"), Announcement("127.0.0.1:4000"), "mqtt")


async def test_all_the_datagrams_that_came_during_a_tick_are_read_before_the_next(board, says):
    port, packets = free_port(), says("bob", 1)[:150]
    with (
        listen_for_rtp(Endpoint("127.0.0.1", port), board.rtp, board.streams.engine),
        socket.socket(type=socket.SOCK_DGRAM) as sender,
    ):
        for packet in packets:
            sender.sendto(packet, ("127.0.0.1", port))
        for _ in range(2):
            await asyncio.sleep(0)
    (stream,) = board.streams.live.values()
    assert stream.inbox.waiting_bytes == 150 * 160


async def test_datagrams_are_taken_from_the_kernel_while_the_engine_works(board, people, says, monkeypatch):
    small = socket.socket.setsockopt
    monkeypatch.setattr(
        socket.socket, "setsockopt", lambda line, level, name, _: small(line, level, name, 8192)
    )
    port, packets, engine = free_port(), says("bob", 1)[:40], board.streams.engine
    waiting, answer = packets.copy(), engine.scorer.answer
    with (
        listen_for_rtp(Endpoint("127.0.0.1", port), board.rtp, engine),
        socket.socket(type=socket.SOCK_DGRAM) as sender,
    ):

        def answer_while_packets_come(queries):
            for _ in range(min(len(waiting), 8)):  # the socket has room for these, and not for all
                sender.sendto(waiting.pop(0), ("127.0.0.1", port))
            return answer(queries)

        monkeypatch.setattr(engine.scorer, "answer", answer_while_packets_come)
        board.play(joined(*(people.calls(each) for each in ("cat", "dan"))))
        await asyncio.sleep(0.01)
    (stream,) = [each for each in board.streams.live.values() if each.packets]
    assert (waiting, stream.inbox.waiting_bytes) == ([], 40 * 160)
