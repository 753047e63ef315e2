"""An accept vouches only for speech that was heard, lately. The voices are synthetic."""

import numpy as np
import pytest

from speakerd.dsp.audio.files import Recording
from support.speech import by_phone, excerpt, joined, synthetic, wire
from support.switchboard import Switchboard
from support.wire import frames, rtp, rtp_call

OWNER, OTHER = (excerpt(by_phone(synthetic(voice)), 0, 8) for voice in ("slt", "rms"))
OWNER_PACKETS = rtp_call(OWNER, first=5000)


def silence(seconds):
    return Recording(np.zeros(round(seconds * 8000), np.float32), 8000, "mulaw")


def outcome(verification):
    return verification.decision, verification.reason


@pytest.fixture
def board(bank):
    return Switchboard(bank)


@pytest.fixture
def accepted(board):
    board.claim("slt")
    assert board.play(joined(OWNER, 1)).decision == "accept"
    return board


@pytest.fixture
def accepted_over_rtp(board):
    board.claim("slt")
    assert board.send("audio/rtp", *OWNER_PACKETS).decision == "accept"
    return board


def following(recording, sequence_step=0, timestamp_step=0, **options):
    """The packets after the owner's."""
    first = 5000 + len(OWNER_PACKETS)
    return [
        rtp(frame, first + sequence_step + at, 160 * (first + at) - 8000 + timestamp_step, **options)
        for at, frame in enumerate(frames(recording))
    ]


@pytest.mark.parametrize(
    ("sequence_step", "timestamp_step"),
    [(-1500, 0), (-1500, -1500 * 160), (-50, 0), (-20000, 1 << 29), (1500, 0), (20000, -(1 << 28))],
)
def test_speech_after_the_sequence_numbers_restart_is_heard(accepted_over_rtp, sequence_step, timestamp_step):
    board = accepted_over_rtp
    board.send("audio/rtp", *following(OTHER, sequence_step, timestamp_step))
    assert (board.send("end").decision, board.heard.turns[-1].speaker) == ("reject", "rms")
    assert board.heard[-1].lost_s == 0
    assert board.heard.turns[-1].end_s == pytest.approx(
        (len(OWNER.samples) + len(OTHER.samples)) / 8000, abs=1
    )


def test_a_restart_or_a_burst_of_repeats_costs_the_owner_nothing(accepted_over_rtp):
    board, told = accepted_over_rtp, len(accepted_over_rtp.heard.verifications)
    board.send("audio/rtp", *OWNER_PACKETS[-40:-5], *following(OWNER, -1500))
    assert [outcome(each) for each in board.heard.verifications[told:]] == []
    assert board.send("end").speech_s == pytest.approx(2 * len(OWNER.samples) / 8000, rel=0.25)


@pytest.mark.parametrize("lost", [50, 4000])
def test_lost_packets_withdraw_the_accept(accepted_over_rtp, lost):
    accepted_over_rtp.send("audio/rtp", *following(silence(0.2), lost, 160 * lost))
    assert outcome(accepted_over_rtp.send("end")) == ("inconclusive", "audio_lost")
    assert accepted_over_rtp.heard[-1].lost_s == pytest.approx(lost / 50, abs=0.03)


@pytest.mark.parametrize(("kept_of_ten", "is_withdrawn"), [(9, False), (3, True)])
def test_scattered_loss_withdraws_the_accept_only_when_it_is_heavy(
    accepted_over_rtp, kept_of_ten, is_withdrawn
):
    accepted_over_rtp.send(
        "audio/rtp", *(p for at, p in enumerate(following(OWNER)) if at % 10 < kept_of_ten)
    )
    assert ("audio_lost" in {each.reason for each in accepted_over_rtp.heard.verifications}) == is_withdrawn


@pytest.mark.parametrize(
    ("leaf", "payloads", "cause"),
    [
        ("audio/rtp", following(OTHER, payload_type=18), "unknown RTP payload type 18"),
        ("audio/rtp", following(OTHER, payload_type=101), "unknown RTP payload type 101"),
        ("audio/rtp", [bytes(160)] * 50, "not an RTP packet"),
        ("audio/g722", [wire(OTHER)], "unknown format"),
        ("audio/wav", [wire(OTHER)], "not a WAV"),
        ("sound", [wire(OTHER)], "unknown topic"),
        ("audio/mulaw-8000", None, "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_audio_withdraws_the_accept_and_says_why(accepted_over_rtp, leaf, payloads, cause):
    board = accepted_over_rtp
    board.send(leaf, *payloads) if payloads else board.route(leaf).on_oversized()
    assert outcome(board.settle()) == ("inconclusive", "audio_refused")
    assert board.claim("slt").decision == "not_enough_speech"
    assert board.send("end").decision != "accept"
    _, (state, reason), _ = board.heard.states
    assert (state, cause in reason) == ("dropped", True)


def test_a_claim_whose_audio_is_all_refused_is_told_so(board):
    board.claim("slt")
    assert outcome(board.send("audio/rtp", *rtp_call(OWNER, payload_type=18))) == (
        "not_enough_speech",
        "audio_refused",
    )


def test_the_owner_earns_a_withdrawn_accept_again(accepted):
    assert outcome(accepted.send("lost")) == ("inconclusive", "audio_lost")
    assert accepted.play(OWNER).decision == "accept"
    assert accepted.send("end").start_s > len(OWNER.samples) / 8000


def test_what_is_refused_during_a_pause_withdraws_nothing(accepted):
    accepted.send("pause")
    accepted.send("audio/g722", wire(OTHER))
    accepted.send("resume")
    assert accepted.send("end").decision == "accept"


def test_a_source_that_comes_back_from_hold_is_heard_but_its_stragglers_are_not(accepted_over_rtp):
    board, back, hold = accepted_over_rtp, following(OTHER), rtp_call(silence(2), ssrc=2)
    board.send("audio/rtp", *hold[:3], *back[:4], *hold[3:])
    assert [state for state, _ in board.heard.states] == ["started", "ended", "started"]
    board.send("audio/rtp", *back[4:])
    board.claim("slt")
    assert (board.send("end").decision, board.heard.turns[-1].speaker) == ("reject", "rms")


def pass_time(board, how, seconds):
    if how == "paused":
        board.send("pause")
    if how in ("silence", "paused"):
        return board.play(silence(seconds))
    for _ in range(seconds * 2):
        board.claim("slt") if how == "claims" else board.send("pause")
        board.ticker.tick(0.25)
        board.ticker.tick(0.25)
    return board.settle()


@pytest.mark.parametrize("how", ["silence", "paused", "nothing", "claims"])
def test_a_voice_is_forgotten_after_two_minutes_without_its_speech(accepted, how):
    assert pass_time(accepted, how, 110).decision == "accept"
    pass_time(accepted, how, 20)
    assert ("inconclusive", "voice_expired") in map(outcome, accepted.heard.verifications)
    assert accepted.claim("slt").decision == "not_enough_speech"


def test_a_gap_in_rtp_timestamps_counts_before_the_claim_that_waited_for_it(board):
    board.send("audio/rtp", *OWNER_PACKETS)
    board.wait(12)
    board.claim("slt")
    assert board.send("audio/rtp", *following(silence(0.1), 0, 8000 * 1800)).decision == "not_enough_speech"
    assert len(board.heard.verifications) == 1


def test_the_owners_speech_keeps_the_voice_alive(accepted):
    said = len(accepted.heard.verifications)
    for _ in range(3):
        accepted.play(joined(100, OWNER, 1))
    assert accepted.heard.verifications[said:] == []
    assert accepted.send("end").decision == "accept"


def test_speech_too_short_to_check_is_not_covered_and_keeps_no_voice_alive(accepted):
    accepted.play(joined(100, excerpt(OTHER, 0.3, 1.2), 2))
    assert accepted.heard.turns[-1].start_s > 100
    late = accepted.claim("slt")
    assert (late.decision, late.end_s <= len(OWNER.samples) / 8000) == ("accept", True)
    assert outcome(accepted.play(silence(25))) == ("inconclusive", "voice_expired")


def test_taking_turns_does_not_lock_the_owner_out(accepted):
    accepted.play(silence(900))
    usual, thresholds = accepted.play(joined(OWNER, 1)).threshold, []
    for _ in range(30):
        assert accepted.play(joined(OTHER, 1)).decision != "accept"
        answer = accepted.play(joined(OWNER, 1))
        assert answer.decision == "accept"
        thresholds.append(answer.threshold)
    assert thresholds[-1] == pytest.approx(thresholds[20], abs=0.2)
    accepted.play(silence(900))
    assert accepted.play(OWNER).threshold == pytest.approx(usual, abs=0.5)


def test_a_replaced_claims_accept_is_withdrawn_for_good(accepted):
    accepted.claim("rms")
    old, new = accepted.heard.verifications[-2:]
    assert (old.claim, old.final, outcome(old)) == ("slt", True, ("inconclusive", "claim_replaced"))
    assert (new.claim, new.decision) == ("rms", "reject")


def test_a_stream_is_not_idle_while_the_silence_may_be_the_brokers(accepted):
    accepted.streams.broker_silence_s = lambda: 99
    assert not accepted.wait(35).final
    accepted.streams.lose_broker()
    accepted.streams.broker_silence_s = lambda: 0
    last = accepted.wait(35)
    assert (last.final, outcome(last)) == (True, ("inconclusive", "broker_lost"))


def test_a_claim_after_a_burst_of_rtp_and_a_silence_is_not_answered_from_that_caller(board):
    board.send("audio/rtp", *OWNER_PACKETS)
    board.wait(2)
    assert board.claim("slt") is None
