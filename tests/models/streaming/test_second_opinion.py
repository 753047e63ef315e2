"""A recogniser that reads the waveform, keeps state for each stream, and answers from another thread."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from speakerd import Bank
from speakerd.config.messages import Claim
from speakerd.models.scoring.scorer import Scorer
from speakerd.models.streaming.engine import Engine
from speakerd.models.streaming.files import recognise
from speakerd.models.streaming.inbox import End
from speakerd.models.streaming.session import Session
from support.speech import Heard, by_phone, joined, scorer_for, synthetic, wire

VOICE = by_phone(joined(1, synthetic("slt")))


class Sceptic:
    """Takes a little off each score, and more each time that a stream asks."""

    kept_speech_s = 2.0

    def __init__(self, submit):
        self.submit, self.read, self.asked = submit, [], 0

    def open_stream(self):
        return self

    def review(self, answer, positions, audio):
        segment = max(answer, key=lambda each: each.frames)
        self.read.append(
            np.concatenate(
                [each.samples for each in audio.read(positions[segment].start, positions[segment].stop)]
            )
        )
        self.asked += 1
        doubt = self.asked / 8
        return self.submit(
            lambda: {
                key: replace(each, scores=replace(each.scores, llr=each.scores.llr - doubt))
                for key, each in answer.items()
            }
        )


def with_opinion(scorer, opinion):
    return Scorer(replace(scorer.model, second_opinion=opinion), scorer.gallery, scorer.settings)


def held_call(bank):
    """A call whose reviews wait until the test answers them."""
    waiting, heard = [], Heard()

    def hold(work):
        waiting.append((Future(), work))
        return waiting[-1][0]

    scorer = with_opinion(scorer_for(bank), Sceptic(hold))
    session = Session(("feed", "call"), scorer, heard.append)
    session.inbox.write(VOICE.format, wire(VOICE))
    session.inbox.put(Claim("slt"))
    session.inbox.put(End("end"))
    return Engine(scorer), session, waiting, heard


def test_decisions_and_the_audio_read_are_the_same_however_late_the_answers_and_however_cut_the_audio(bank):
    plain, runs = scorer_for(bank), []
    for delay_s, size in ((0, 1 << 30), (0.02, 480)):
        with ThreadPoolExecutor(1) as thread:
            opinion = Sceptic(
                lambda work, delay_s=delay_s, thread=thread: thread.submit(
                    lambda: time.sleep(delay_s) or work()
                )
            )
            engine, heard, data = Engine(with_opinion(plain, opinion)), Heard(), wire(VOICE)
            session = Session(("feed", "call"), engine.scorer, heard.append)
            session.inbox.put(Claim("slt"))
            for start in range(0, len(data), size):
                session.inbox.write(VOICE.format, data[start : start + size])
                engine.step([session], 300)
            session.inbox.put(End("end"))
            engine.advance([session])
        runs.append((heard.verifications, opinion.read))
    (first, first_read), (second, second_read) = runs
    assert [(each.decision, each.end_s) for each in first] == [(each.decision, each.end_s) for each in second]
    assert all(np.array_equal(*pair) for pair in zip(first_read, second_read, strict=True))
    alone = recognise([VOICE], plain, claim=Claim("slt"))[0].verification
    assert first[-1].score == pytest.approx(alone.score - len(first_read) / 8, abs=3e-3)


def test_the_waveform_is_the_speech_itself_and_is_bounded(bank):
    engine, session, waiting, _ = held_call(bank)
    while not session.is_finished:
        engine.step([session], 300)
        for future, work in waiting[-1:] * (not waiting[-1][0].done()):
            future.set_result(work())
    read = engine.scorer.model.second_opinion.read
    assert max(map(len, read)) == 2 * VOICE.rate
    at = wire(VOICE).find(VOICE.format.encode(read[0][:1600]))
    assert VOICE.rate * 0.9 <= at <= VOICE.rate * 1.5


def test_later_audio_claims_and_the_end_wait_for_the_answer_while_other_streams_go_on(bank):
    engine, session, waiting, heard = held_call(bank)
    other = Session(("feed", "other"), scorer_for(bank), lambda _: None)
    other.inbox.write(VOICE.format, wire(VOICE))
    other.inbox.put(End("end"))
    for _ in range(3):
        engine.step([session, other], 300)
    assert (len(waiting), heard, session.has_work, other.is_finished) == (1, [], True, True)


def test_an_answer_from_before_a_forget_is_not_used(bank):
    engine, session, waiting, heard = held_call(bank)
    engine.step([session], 300)
    Bank(bank).forget("slt")
    engine.change_bank(with_opinion(scorer_for(bank), engine.scorer.model.second_opinion), [session])
    assert waiting[0][0].cancelled()
    while not session.is_finished:
        for future, work in waiting[-1:] * (not waiting[-1][0].done()):
            future.set_result(work())
        engine.step([session], 300)
    assert (heard.names, heard.verifications[-1].decision) == ([], "not_enrolled")


def test_a_failed_review_is_that_streams_fault(bank):
    engine, session, waiting, _ = held_call(bank)
    engine.step([session], 300)
    waiting[0][0].set_exception(MemoryError())
    engine.step([session], 300)
    assert isinstance(session.fault, MemoryError)
