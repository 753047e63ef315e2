"""A known voice is only sampled, and that must change nothing that matters."""

import numpy as np
import pytest

from speakerd import Bank
from speakerd.config.messages import Claim
from speakerd.dsp.audio.files import Recording
from speakerd.models.recognisers.quality import FRAMES
from speakerd.models.streaming.engine import Engine
from speakerd.models.streaming.files import recognise
from speakerd.models.streaming.inbox import End
from speakerd.models.streaming.session import Session
from support.speech import Heard, by_phone, excerpt, joined, scorer_for, wire


@pytest.fixture(scope="module", params=["gmm", "fused"])
def either(request, real_bank):
    return scorer_for(
        real_bank, neural_model=request.getfixturevalue("neural_model") if request.param == "fused" else None
    )


def test_a_long_call_is_mostly_passed_over_and_keeps_its_turns(real_bank, scorer, people):
    call = by_phone(people.reads_on("bob"))
    sampled, whole = (
        recognise([call], each, claim=Claim("bob"))[0]
        for each in (scorer, scorer_for(real_bank, spot_checks=False))
    )
    assert sampled.total[FRAMES] < 0.65 * whole.total[FRAMES]
    assert (sampled.verification.decision, sampled.verification.speech_s) == (
        "accept",
        whole.verification.speech_s,
    )
    assert [(each.speaker, each.start_s, each.end_s) for each in sampled.turns] == [
        (each.speaker, each.start_s, each.end_s) for each in whole.turns
    ]


@pytest.mark.parametrize("own_s", [20, 21, 22, 23])
def test_a_late_takeover_is_found_at_any_phase_and_traced_back(either, people, own_s):
    call = by_phone(joined(excerpt(people.reads_on("bob"), 0, own_s), people.says("dan")))
    (report,) = recognise([call], either, claim=Claim("bob"))
    withdrawal = next(each for each in Heard(report.messages).verifications if each.reason)
    assert (own_s < withdrawal.end_s < own_s + 5, report.verification.decision == "accept") == (True, False)
    assert report.turns[-1].speaker == "dan"
    assert max(each.end_s for each in report.turns if each.speaker == "bob") < own_s + 2


def test_a_new_turn_by_someone_else_never_gets_the_known_voices_name(either, people):
    known = excerpt(people.reads_on("bob"), 0, 15)
    calls = [
        joined(known, 2, excerpt(people.says(name, take), 0, 3))
        for name in ("dan", "stranger")
        for take in range(3)
    ]
    for report in recognise(list(map(by_phone, calls)), either):
        assert {each.speaker for each in report.turns if each.start_s < 15} == {"bob"}
        assert "bob" not in {each.speaker for each in report.turns if each.start_s > 16}


def test_a_claim_is_answered_from_all_the_speech_before_it(real_bank, people):
    for own_s in (20, 21, 22):
        stream = Bank(real_bank).stream(16000)
        stream.feed(
            joined(excerpt(people.reads_on("bob"), 0, own_s), excerpt(people.says("cat"), 0, 3)).samples
        )
        assert stream.claim("bob")[-1].decision != "accept"


def test_what_is_passed_over_does_not_depend_on_how_the_audio_comes(either, people):
    voice = by_phone(joined(people.reads_on("bob"), people.says("dan"), 1.2, people.says("bob")))
    data, heard, random = wire(voice), Heard(), np.random.default_rng(0)
    (report,) = recognise([Recording(voice.format.decode(data), 8000, "mulaw")], either, claim=Claim("bob"))
    engine, session = Engine(either), Session(("feed", "call"), either, heard.append)
    session.inbox.put(Claim("bob"))
    while data:
        size = int(random.choice([160, 800, 5000]))
        session.inbox.write(voice.format, data[:size])
        data = data[size:]
        engine.step([session], 10, patient=True)
    session.inbox.put(End("end"))
    engine.advance([session])
    assert [(each.decision, each.end_s, each.speech_s) for each in heard[:-1]] == [
        (each.decision, each.end_s, each.speech_s) for each in report.messages[:-1]
    ]


def test_waiting_for_a_batch_delays_no_decision(scorer, people):
    voice, times = by_phone(joined(excerpt(people.says("bob"), 0, 5), 1.2, people.says("dan"))), []
    for patient in (False, True):
        engine, heard = Engine(scorer), Heard()
        session, came = Session(("feed", "call"), scorer, heard.append), []
        for start in range(0, len(data := wire(voice)), 800):
            session.inbox.write(voice.format, data[start : start + 800])
            engine.advance([session], patient=patient)
            came += [start] * (len(heard) - len(came))
        times.append(came)
    assert times[0] == times[1] != []
