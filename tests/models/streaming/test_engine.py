"""What a stream is told depends on its own samples alone."""

from dataclasses import asdict

import numpy as np
import pytest
import soxr

from speakerd.config.messages import Claim
from speakerd.dsp.audio.files import Recording
from speakerd.models.scoring.model import RECOGNISERS
from speakerd.models.streaming import engine as engine_module
from speakerd.models.streaming.engine import Engine
from speakerd.models.streaming.files import recognise
from speakerd.models.streaming.inbox import End
from speakerd.models.streaming.session import Session
from support.speech import Heard, by_phone, excerpt, joined, scorer_for, synthetic, wire


def content(message):
    fields = asdict(message)
    fields |= {f"runner_up.{key}": value for key, value in (fields.pop("runner_up", None) or {}).items()}
    return {key: value for key, value in fields.items() if key not in ("feed", "stream", "session", "time")}


def at_rate(recording, rate):
    return Recording(soxr.resample(recording.samples, recording.rate, rate), rate)


@pytest.mark.parametrize("recogniser", RECOGNISERS)
@pytest.mark.parametrize("seed", range(3))
def test_any_chunking_and_any_neighbours_give_the_result_of_identify(bank, recogniser, seed):
    random, scorer = np.random.default_rng(seed), scorer_for(bank, recogniser=recogniser)
    engine, claim = Engine(scorer), Claim("slt")
    slt, rms, awb = (at_rate(synthetic(voice), 16000) for voice in ("slt", "rms", "awb"))
    recordings = [
        by_phone(joined(slt, rms)),
        by_phone(joined(random.uniform(0, 2), excerpt(awb, 0, random.uniform(0.5, 3)), 1.5, slt)),
        joined(excerpt(slt, 0, random.uniform(1, 6)), random.uniform(0, 2), awb),
        at_rate(slt, 44100),
        Recording(by_phone(rms).samples, 8000, "alaw"),
    ]
    unsent, live = [wire(each) for each in recordings], [[] for _ in recordings]
    expected = [
        recognise([Recording(each.format.decode(data), each.rate, each.encoding)], scorer, claim=claim)[
            0
        ].messages
        for each, data in zip(recordings, unsent, strict=True)
    ]

    sessions = [Session(("feed", "stream"), scorer, each.append) for each in live]
    for session in sessions:
        session.inbox.put(claim)
    while any(unsent):
        for at in random.permutation(len(sessions))[: random.integers(1, 6)]:
            size = int(10 ** random.uniform(0, 4.7))
            sessions[at].inbox.write(recordings[at].format, unsent[at][:size])
            unsent[at] = unsent[at][size:]
        some = [each for each in sessions if random.random() < 0.7]
        engine.step(some, int(random.integers(1, 40)), patient=random.random() < 0.5)
    for session in sessions:
        session.inbox.put(End("end"))
    engine.advance(sessions)

    for got, wanted in zip(live, expected, strict=True):
        assert any(getattr(each, "score", None) is not None for each in wanted)
        # Scores agree to 1e-3, and are then rounded to that.
        for message, reference in zip(got, wanted, strict=True):
            assert content(message) == pytest.approx(content(reference), abs=2e-3)


@pytest.mark.parametrize("turn_silence_s", [0.2, 0.8, 3])
def test_audio_that_is_left_to_wait_delays_no_decision(bank, turn_silence_s):
    scorer = scorer_for(bank, turn_silence_s=turn_silence_s)
    voice = by_phone(joined(1.3, synthetic("slt"), 1, excerpt(synthetic("rms"), 0, 1), 3.5, synthetic("awb")))
    engine, audio, (eager, patient), waited = Engine(scorer), wire(voice), ([], []), 0
    sessions = [Session(("feed", "stream"), scorer, each.append) for each in (eager, patient)]
    for start in range(0, len(audio), 800):
        for session, is_patient in zip(sessions, (False, True), strict=True):
            session.inbox.write(voice.format, audio[start : start + 800])
            engine.step([session], 10, patient=is_patient)
        assert [each.end_s for each in patient] == [each.end_s for each in eager]
        waited += sessions[1].backlog_s > sessions[0].backlog_s
    assert {"slt", "awb"} <= {each.speaker for each in eager}
    assert bool(waited) == (turn_silence_s > 0.4)


@pytest.mark.parametrize("recogniser", RECOGNISERS)
def test_level_does_not_matter(real_bank, people, recogniser):
    scorer, voice = scorer_for(real_bank, recogniser=recogniser), people.says("bob")
    levels = [Recording(voice.samples * np.float32(gain), voice.rate) for gain in (1, 0.003)]
    loud, quiet = (each.naming.score for each in recognise(levels, scorer))
    assert quiet == pytest.approx(loud, abs=0.05)


@pytest.mark.parametrize("stage", ["gate", "statistics", "scores", "decision"])
def test_a_fault_at_any_stage_stops_only_its_own_stream(bank, monkeypatch, stage):
    scorer, voice = scorer_for(bank), by_phone(synthetic("slt"))
    heard = [Heard() for _ in range(5)]
    sessions = [Session(("feed", "stream"), scorer, each.append) for each in heard]
    for session in sessions:
        session.inbox.put(Claim("rms" if session is sessions[3] else "slt"))
        session.inbox.write(voice.format, wire(voice))
        session.inbox.put(End("end"))
    victim = sessions[3]
    owner, name, is_victim = {
        "gate": (
            engine_module,
            "keep_speech",
            lambda batch: any(each.context is victim._front_end._context for each in batch),
        ),
        "statistics": (
            engine_module,
            "gate_and_normalise",
            lambda batch: any(cuts is victim.cuts for _, cuts in batch),
        ),
        "scores": (
            scorer,
            "answer",
            lambda batch: any("rms" in each.wanted[:1] and each.scored for each in batch),
        ),
        "decision": (victim.decider, "decide", lambda _: True),
    }[stage]
    work = getattr(owner, name)
    monkeypatch.setattr(
        owner, name, lambda first, *rest, **more: 1 / 0 if is_victim(first) else work(first, *rest, **more)
    )

    with pytest.raises(ZeroDivisionError):
        Engine(scorer).advance(sessions)

    assert [each.is_finished for each in sessions] == [True, True, True, False, True]
    assert [each.verifications[-1].decision == "accept" for each in heard] == [True, True, True, False, True]
