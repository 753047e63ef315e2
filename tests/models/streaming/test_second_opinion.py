"""The neural model beside the GMM: when it is asked, and what waits for it."""

import asyncio
import time
from concurrent.futures import Future

import numpy as np
import pytest

from speakerd import Bank
from speakerd.config.messages import Claim
from speakerd.daemon.load import Load
from speakerd.dsp import degrade
from speakerd.dsp.audio.files import Recording
from speakerd.models.streaming.engine import Engine
from speakerd.models.streaming.files import recognise
from speakerd.models.streaming.inbox import End
from speakerd.models.streaming.second_opinion import Consultation
from speakerd.models.streaming.session import Session
from speakerd.models.training.corpus import read_audio
from support.speech import Heard, by_phone, call, excerpt, hear_to_end, joined, scorer_for, synthetic, wire

VOICE = by_phone(joined(1, synthetic("slt")))


@pytest.fixture
def fused(bank, neural_model):
    return scorer_for(bank, neural_model=neural_model)


@pytest.fixture(scope="module")
def real(real_bank, neural_model):
    return scorer_for(real_bank, neural_model=neural_model)


def seconds_heard(scorer, monkeypatch):
    heard, embed = [], scorer.model.embedder.embed

    def counted(recordings):
        heard.append(sum(len(each.samples) / each.rate for each in recordings))
        return embed(recordings)

    monkeypatch.setattr(scorer.model.embedder, "embed", counted)
    return heard


def held_call(scorer):
    """A call whose jobs wait until the test finishes them."""
    jobs, heard, embedder = [], Heard(), scorer.model.embedder
    embedder.submit = lambda audio: jobs.append((Future(), embedder.embed(audio))) or jobs[-1][0]
    session = Session(("feed", "call"), scorer, heard.append)
    session.inbox.write(VOICE.format, wire(VOICE))
    session.inbox.put(Claim("slt"))
    session.inbox.put(End("end"))
    return Engine(scorer), session, jobs, heard


def test_decisions_are_the_same_however_late_the_network_and_however_cut_the_audio(fused, monkeypatch):
    voice = by_phone(joined(excerpt(synthetic("slt"), 0, 1.5), 1.2, synthetic("slt"), synthetic("rms")))
    data, embed, heard = wire(voice), fused.model.embedder.embed, Heard()
    (report,) = recognise([Recording(voice.format.decode(data), 8000, "mulaw")], fused, claim=Claim("slt"))
    monkeypatch.setattr(fused.model.embedder, "embed", lambda audio: time.sleep(0.03) or embed(audio))
    engine, session, random = (
        Engine(fused),
        Session(("feed", "call"), fused, heard.append),
        np.random.default_rng(0),
    )
    session.inbox.put(Claim("slt"))
    while data:
        size = random.integers(1, 3000)
        session.inbox.write(voice.format, data[:size])
        data = data[size:]
        engine.step([session], 10, patient=True)
    session.inbox.put(End("end"))
    engine.advance([session])
    assert list(dict.fromkeys(heard.names)) == ["slt", "rms"]
    assert heard.turns[0].model.startswith("adapted+campplus-")
    for got, wanted in zip(heard[:-1], report.messages[:-1], strict=True):
        assert (got.decision, got.end_s, got.score) == (
            wanted.decision,
            wanted.end_s,
            pytest.approx(wanted.score, abs=5e-3),
        )


def test_the_network_stops_once_it_is_sure_and_starts_again_for_a_new_voice(real, people, monkeypatch):
    heard, first = seconds_heard(real, monkeypatch), by_phone(people.reads_on("bob"))
    monkeypatch.setattr(Consultation, "hear_the_rest", lambda _: None)  # a call has no verdict on the whole
    assert recognise([first], real, claim=Claim("bob"))[0].verification.decision == "accept"
    assert 0 < (for_one := sum(heard)) < 30 / 4
    heard.clear()
    (report,) = recognise([joined(first, people.calls("dan"))], real, claim=Claim("bob"))
    assert (report.turns[-1].speaker, report.verification.decision, sum(heard) > for_one) == (
        "dan",
        "reject",
        True,
    )


def test_silence_never_reaches_the_network(fused, monkeypatch):
    heard = seconds_heard(fused, monkeypatch)
    recognise([by_phone(joined(20, excerpt(synthetic("slt"), 0, 1.5), 20))], fused)
    assert 0.6 < sum(heard) < 2


def test_later_audio_claims_and_the_end_wait_for_the_network_while_other_streams_go_on(fused):
    engine, session, jobs, heard = held_call(fused)
    other = Session(("feed", "other"), fused, lambda _: None)
    other.inbox.write(VOICE.format, wire(VOICE)[:4000])
    other.inbox.put(End("end"))
    for _ in range(3):
        engine.step([session, other], 300)
    assert (len(jobs), heard.verifications, heard.states, other.is_finished) == (1, [], [], True)


def test_someone_forgotten_while_the_network_runs_is_not_named(bank, fused, neural_model):
    engine, session, jobs, heard = held_call(fused)
    engine.step([session], 300)
    Bank(bank).forget("slt")
    heard.clear()
    engine.change_bank(scorer_for(bank, neural_model=neural_model), [session])
    while not session.is_finished:
        for job, vector in jobs[-1:] * (not jobs[-1][0].done()):
            job.set_result(vector)
        engine.step([session], 300)
    assert (heard.names, heard.verifications[-1].decision) == ([], "not_enrolled")


def test_a_failure_of_the_network_is_that_streams_fault(fused):
    engine, session, jobs, _ = held_call(fused)
    engine.step([session], 300)
    jobs[0][0].set_exception(MemoryError())
    engine.step([session], 300)
    assert isinstance(session.fault, MemoryError)


def test_it_names_commands_from_across_a_room_that_the_gmm_alone_does_not(real, scorer, people, corpus):
    (room,), names = read_audio(corpus / "dev/rooms", "air_binaural")[8:9], ["ann", "bob", "cat", "dan"]
    spoken = [(name, excerpt(people.says(name, take), 1, 3.5)) for name in names for take in range(5)]
    commands = [Recording(degrade.convolve(each.samples, room), 16000) for _, each in spoken]
    with_it, without = (
        sum(
            report.naming.speaker == name
            for (name, _), report in zip(spoken, recognise(commands, each), strict=True)
        )
        for each in (real, scorer)
    )
    assert with_it >= max(17, without + 1)


async def test_the_daemon_uses_it(daemon, bank, client, neural_model):
    daemon(bank, neural_model=neural_model)
    await asyncio.gather(
        *(call(client, voice, by_phone(synthetic(voice)), "slt") for voice in ("slt", "rms"))
    )
    heard = await hear_to_end(client, 2)
    finals = [heard.of(voice).verifications[-1] for voice in ("slt", "rms")]
    assert [(each.decision, each.model[:16]) for each in finals] == [
        ("accept", "adapted+campplus"),
        ("reject", "adapted+campplus"),
    ]


def test_no_stream_is_let_in_while_the_network_has_a_long_queue():
    load = Load()
    load.record(0.1, 0.01, waited_s=1.5)
    assert not load.admit()
    load.record(0.1, 0.01, waited_s=0.1)
    assert load.admit()
