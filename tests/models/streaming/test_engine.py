"""What a stream is told depends on its own samples alone."""

from dataclasses import asdict

import numpy as np
import pytest
import soxr

from speakerd.cli.files.recognise import load_engine
from speakerd.config.messages import Claim
from speakerd.config.settings import Settings
from speakerd.dsp.audio.files import Recording
from speakerd.models.bank.store import Bank
from speakerd.models.scoring.model import RECOGNISERS
from speakerd.models.streaming.files import recognise
from speakerd.models.streaming.session import Session
from support.speech import by_phone, excerpt, joined, synthetic, wire


def content(message):
    fields = asdict(message)
    fields |= {f"runner_up.{key}": value for key, value in (fields.pop("runner_up", None) or {}).items()}
    return {key: value for key, value in fields.items() if key not in ("feed", "stream", "session", "time")}


def at_rate(recording, rate):
    return Recording(soxr.resample(recording.samples, recording.rate, rate), rate)


@pytest.mark.parametrize("recogniser", RECOGNISERS)
@pytest.mark.parametrize("seed", range(3))
def test_any_chunking_and_any_neighbours_give_the_result_of_identify(bank, recogniser, seed):
    random, settings = np.random.default_rng(seed), Settings(bank=bank, recogniser=recogniser)
    engine, claim = load_engine(settings), Claim("slt")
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
        recognise(
            [Recording(each.format.decode(data), each.rate, each.encoding)], engine, settings, claim=claim
        )[0].messages
        for each, data in zip(recordings, unsent, strict=True)
    ]

    sessions = [Session(("feed", "stream"), engine.scorer, settings, each.append) for each in live]
    engine.claim([(session, claim) for session in sessions])
    while any(unsent):
        for at in random.permutation(len(sessions))[: random.integers(1, 6)]:
            size = int(10 ** random.uniform(0, 4.7))
            sessions[at].listener.write(recordings[at].format, unsent[at][:size])
            unsent[at] = unsent[at][size:]
        some = [each for each in sessions if random.random() < 0.7]
        engine.step(some, int(random.integers(1, 40)), patient=random.random() < 0.5)
    engine.finish(sessions)

    for got, wanted in zip(live, expected, strict=True):
        assert any(each.score is not None for each in wanted)
        # Scores agree to 1e-3, and are then rounded to that.
        for message, reference in zip(got, wanted, strict=True):
            assert content(message) == pytest.approx(content(reference), abs=2e-3)


@pytest.mark.parametrize("turn_silence_s", [0.2, 0.8, 3])
def test_audio_that_is_left_to_wait_delays_no_decision(bank, turn_silence_s):
    settings = Settings(bank=bank, turn_silence_s=turn_silence_s)
    voice = by_phone(joined(1.3, synthetic("slt"), 1, excerpt(synthetic("rms"), 0, 1), 3.5, synthetic("awb")))
    engine, audio, (eager, patient), waited = load_engine(settings), wire(voice), ([], []), 0
    sessions = [
        Session(("feed", "stream"), engine.scorer, settings, each.append) for each in (eager, patient)
    ]
    for start in range(0, len(audio), 800):
        for session, is_patient in zip(sessions, (False, True), strict=True):
            session.listener.write(voice.format, audio[start : start + 800])
            engine.step([session], 10, patient=is_patient)
        assert [each.end_s for each in patient] == [each.end_s for each in eager]
        waited += sessions[1].listener.position < sessions[0].listener.position
    assert {"slt", "awb"} <= {each.speaker for each in eager}
    assert bool(waited) == (turn_silence_s > 0.4)


@pytest.mark.parametrize("recogniser", RECOGNISERS)
def test_level_does_not_matter(real_bank, people, recogniser):
    settings, voice = Settings(bank=real_bank, recogniser=recogniser), people.says("bob")
    levels = [Recording(voice.samples * np.float32(gain), voice.rate) for gain in (1, 0.003)]
    loud, quiet = (each.naming.score for each in recognise(levels, load_engine(settings), settings))
    assert quiet == pytest.approx(loud, abs=0.05)


@pytest.mark.parametrize("recogniser", RECOGNISERS)
def test_a_score_does_not_depend_on_who_else_is_enrolled(bank, recogniser):
    def score():
        settings = Settings(bank=bank, recogniser=recogniser)
        (report,) = recognise([synthetic("rms")], load_engine(settings), settings, every_claim=True)
        return report.summary()["scores"]["awb"]

    among_three = score()
    with Bank(bank) as opened:
        opened.forget(["rms", "slt"])
    assert score() == pytest.approx(among_three, abs=1e-3)
