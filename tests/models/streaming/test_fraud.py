"""Replays and watchlists."""

import numpy as np
import pytest

from speakerd import Bank, SpeakerdError, Verification, WatchlistMatch
from speakerd.dsp import degrade, fingerprint
from speakerd.dsp.audio.files import Recording
from speakerd.dsp.clips import gate_clip
from speakerd.dsp.spectrum import FLOOR
from speakerd.models.bank.store import Store
from speakerd.models.training.corpus import read_audio
from support.speech import by_phone, excerpt, joined, synthetic


def play(bank, recording, claim, piece=8000, *, claims_last=False, **options):
    stream = bank.stream(recording.rate, **options)
    messages = [] if claims_last else stream.claim(claim)
    for start in range(0, len(recording.samples), piece):
        messages += stream.feed(recording.samples[start : start + piece])
    return messages + (stream.claim(claim) if claims_last else []) + stream.end()


def verdicts(messages):
    return [(each.decision, each.reason) for each in messages if isinstance(each, Verification)]


def is_caught(messages):
    return ("accept", None) not in verdicts(messages) and verdicts(messages)[-1] == ("reject", "replay")


@pytest.fixture
def own_bank(real_bank, tmp_path):
    return real_bank.copy_into(tmp_path)


@pytest.mark.parametrize("name", ["bob", "cat", "dan"])
def test_three_seconds_of_the_enrolment_are_never_accepted(real_bank, people, corpus, name):
    clip, random = excerpt(people.enrols(name), 7.013, 10.013), np.random.default_rng(0)
    noisy = degrade.add_noise(clip.samples, 16000, degrade.white_noise(48000, random), 15)
    in_room = degrade.convolve(clip.samples, read_audio(corpus / "dev/rooms")[0])
    with Bank(real_bank) as bank, Bank(real_bank, replay_check=False) as unguarded:
        for heard in (clip, by_phone(clip), by_phone(Recording(noisy, 16000)), Recording(in_room, 16000)):
            assert ("accept", None) not in verdicts(play(bank, heard, name))
        assert is_caught(play(bank, by_phone(clip), name))
        assert verdicts(play(unguarded, by_phone(clip), name))[-1] == ("accept", None)
        assert verdicts(play(bank, people.reads_on(name), name))[-1] == ("accept", None)


def test_the_enrolments_own_file_explains_itself_and_is_still_identified(real_bank, people):
    with Bank(real_bank) as bank:
        verification, result = (
            bank.verify("bob", file := people.enrolment("bob")),
            bank.identify(file, all_scores=True),
        )
    assert (verification.decision, verification.reason) == ("reject", "replay")
    assert (result.speaker, result.accepted) == ("bob", [])


@pytest.mark.parametrize("piece", [777, 10**7])
def test_a_replay_is_caught_late_in_a_call_and_before_a_late_claim(real_bank, people, piece):
    replay = excerpt(people.enrols("bob"), 2, 22)
    with Bank(real_bank) as bank:
        assert is_caught(play(bank, joined(people.says("stranger"), 2, replay), "bob", piece))
        assert is_caught(play(bank, joined(replay, 40), "bob", piece, claims_last=True))
        assert is_caught(play(bank, joined(replay, 2, people.says("bob")), "bob", piece))


def test_a_caller_who_is_enrolled_from_this_very_call_is_no_replay(bank):
    voice = synthetic("kal16")
    with Bank(bank) as opened:
        stream = opened.stream(voice.rate)
        messages = stream.claim("kal") + stream.feed(voice.samples)
        opened.enroll("kal", voice.samples, rate=voice.rate)
        messages += stream.end()
    assert verdicts(messages)[-1] == ("accept", None)


def test_accepted_calls_are_kept_only_on_request_and_go_with_their_speaker(own_bank, people):
    def kept():
        with Store(own_bank) as store:
            return store.database.query("SELECT speaker FROM fingerprints")

    calls = [people.calls("bob", take) for take in range(3)]
    with Bank(own_bank) as bank:
        assert verdicts(play(bank, calls[0], "bob"))[-1] == ("accept", None)
    assert kept() == []
    with Bank(own_bank, replay_calls=2) as bank, Bank(own_bank, replay_calls=2) as other:
        other.scorer()
        for call in (*calls, people.calls("stranger")):
            play(bank, call, "bob")
            bank.journal.flush()
        assert kept() == [("bob",), ("bob",)]
        for each in (bank, other):
            assert each.verify("bob", excerpt(calls[2], 2.007, 6).samples, rate=8000).reason == "replay"
        bank.rename("bob", "rob")
        assert other.verify("rob", calls[1].samples, rate=8000).reason == "replay"
        assert other.verify("rob", calls[0].samples, rate=8000).decision == "accept"  # the oldest made way
        other.journal.flush()
        bank.forget("rob")
        assert (kept(), other.scorer().gallery.calls) == ([], {})


@pytest.mark.parametrize("has_network", [False, True])
@pytest.mark.slow
def test_a_listed_voice_is_reported_recorded_and_neither_accepted_nor_enrolled(
    own_bank, people, request, has_network
):
    settings = {
        "feed": {"trunk": {"watchlist": "fraud", "verify_only": True}},
        "neural_model": request.getfixturevalue("neural_model") if has_network else None,
    }

    def matches(messages):
        return [(each.watchlist, each.speaker) for each in messages if isinstance(each, WatchlistMatch)]

    with Bank(own_bank, **settings) as bank:
        before = play(bank, people.calls("dan"), "dan", feed="trunk")
        bank.enroll("case-1", people.reads_on("bob").samples, rate=16000, groups="fraud")
        for claim in ("ann", "bob", "case-1"):
            messages = play(bank, people.calls("bob"), claim, feed="trunk")
            assert matches(messages) == [("fraud", "case-1")]
            assert ("accept", None) not in verdicts(messages)
        assert verdicts(messages)[-1][0] == "not_enrolled"
        bank.journal.flush()
        assert [each.speaker for each in bank.history(feed="trunk") if each.event == "watchlist"] == [
            "case-1"
        ] * 3

        honest = play(bank, people.calls("dan"), "dan", feed="trunk")
        assert (matches(honest), verdicts(honest)[-1]) == ([], verdicts(before)[-1]) == ([], ("accept", None))
        assert matches(elsewhere := play(bank, people.calls("bob"), "bob")) == []
        assert "case-1" not in repr(elsewhere)
        late = joined(by_phone(people.reads_on("dan")), 1, people.calls("bob"))
        assert matches(play(bank, late, "dan", feed="trunk")) == [("fraud", "case-1")]

        with pytest.raises(SpeakerdError, match="watchlist") as refusal:
            bank.enroll("new", people.says("bob", 1).samples, rate=16000)
        assert refusal.value.cause == "watchlist"
        assert bank.enroll("new", people.enrolment("stranger")).state == "enrolled"


def test_a_tenant_is_checked_only_against_the_watchlists_of_its_own_feeds(own_bank, people):
    feeds = {"+": {"watchlist": "fraud"}, "own": {"group": "acme", "watchlist": "fraud"}}
    with Bank(own_bank) as bank:
        bank.enroll("bob", people.enrolment("bob"), groups="acme", replace=True)
        bank.enroll("case-1", people.reads_on("bob").samples, rate=16000, groups="fraud")
    with Bank(own_bank, feed=feeds) as bank:
        tenant, call = bank.acting("test", "acme"), people.calls("bob")
        assert tenant.verify("bob", call, feed="own").reason == "watchlist"
        assert tenant.verify("bob", call, feed="other").decision == "accept"
        assert bank.verify("bob", call, feed="other").reason == "watchlist"


def test_a_short_call_on_a_watchlists_feed_does_not_wait_for_the_network_in_vain(
    own_bank, people, neural_model
):
    with Bank(own_bank, feed={"trunk": {"watchlist": "fraud"}}, neural_model=neural_model) as bank:
        bank.enroll("case-1", people.enrolment("stranger"), groups="fraud")
        call = excerpt(people.reads_on("dan"), 0.5, 2.3)
        assert verdicts(play(bank, call, "dan", feed="trunk"))[-1] == ("accept", None)


def test_a_kept_call_is_caught_when_its_copy_falls_between_the_frames(own_bank, people):
    call = people.calls("bob")
    with Bank(own_bank, replay_calls=1) as bank:
        play(bank, call, "bob")
        bank.journal.flush()
        (kept,) = bank.scorer().gallery.calls["bob"].values()
    bits, copy = np.frombuffer(kept, "<u4"), excerpt(call, 2.01, 5)
    frames, is_speech = gate_clip(copy.samples, copy.rate, bank.scorer().recogniser.gate)
    judged = slice(-fingerprint.LOOK_AHEAD)
    codes = fingerprint.encode(frames[:, fingerprint.BANDS], frames[judged, FLOOR], is_speech[judged])
    on_the_frames, between = (
        fingerprint.agreement(codes, np.arange(len(codes)), each) for each in np.split(bits, 2)
    )
    assert between > 1.3 * on_the_frames


@pytest.mark.parametrize("noise", range(3))
def test_the_same_background_behind_an_enrolment_and_a_call_is_no_replay(tmp_path, people, corpus, noise):
    background = read_audio(corpus / "dev/noise")[noise]

    def with_background(recording):
        samples = recording.samples
        return degrade.add_noise(samples, 16000, np.resize(background, len(samples)), 15)

    with Bank(tmp_path / "bank") as bank:
        bank.enroll("bob", with_background(people.enrols("bob")), rate=16000)
        verification = bank.verify("bob", with_background(people.reads_on("bob")), rate=16000)
    assert (verification.decision, verification.reason) == ("accept", None)
