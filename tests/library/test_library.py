"""The public library, on the synthetic voices."""

import itertools
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
import soxr

import speakerd
from speakerd import Bank, SpeakerdError
from speakerd.library import loaded
from speakerd.library import stream as stream_module
from support.processes import speakerd as command
from support.speech import VOICES, Heard, by_phone, joined, save, synthetic, wire
from support.switchboard import Switchboard

SLT = synthetic("slt")


@pytest.fixture
def opened(bank):
    with Bank(bank) as opened:
        yield opened


@pytest.fixture
def accepted(opened):
    stream = opened.stream(SLT.rate)
    assert Heard(stream.claim("slt") + stream.feed(SLT.samples)).verifications[-1].decision == "accept"
    return stream


def content(message):
    fields = asdict(message) | {"runner_up": None}
    return {key: value for key, value in fields.items() if key not in ("session", "time")}


def test_the_names_are_few_and_importing_them_is_put_off():
    assert all(isinstance(getattr(speakerd, name), type) for name in speakerd.__all__)
    program = "import sys, speakerd; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-P", "-c", program]) == b"False\n"


@pytest.mark.parametrize("size", [1, 161, 4000, 1 << 20])
def test_a_stream_gives_the_daemons_messages_for_any_pieces(bank, opened, size):
    voice, daemon = by_phone(joined(SLT, 1.5, synthetic("rms"))), Switchboard(bank)
    daemon.claim("slt")
    daemon.play(voice)
    daemon.send("end")
    stream, data = opened.stream(8000, "mulaw", feed="test", name="call"), wire(voice)
    messages = stream.claim("slt")
    for start in range(0, len(data), size):
        messages += stream.feed(data[start : start + size])
    messages += stream.end()
    assert Heard(messages).names
    for got, wanted in zip(messages, daemon.heard, strict=True):
        assert content(got) == pytest.approx(content(wanted), abs=2e-3)
    assert stream.end() == []
    with pytest.raises(SpeakerdError, match="has ended"):
        stream.feed(b"")


FORMS = {
    "float64": lambda x: x.astype(float),
    "int16": lambda x: (x * 32767).astype(np.int16),
    "int32, big-endian": lambda x: (x * 2e9).astype(">i4"),
    "floats on the scale of int16": lambda x: x * 32767,
    "one column": lambda x: x[:, None],
    "one row": lambda x: x[None],
    "stereo with a dead channel": lambda x: np.column_stack([0 * x, x]),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_array_in_any_usual_form_gives_the_result_of_its_file(opened, tmp_path, form):
    wanted, array = opened.identify(save(SLT, tmp_path / "slt.wav")), FORMS[form](SLT.samples)
    found, stream = opened.identify(array, rate=SLT.rate), opened.stream(SLT.rate)
    assert (found.speaker, found.score) == ("slt", pytest.approx(wanted.score, abs=0.3))
    assert Heard(stream.feed(array) + stream.end()).turns[-1].speaker == "slt"


@pytest.mark.parametrize(
    ("audio", "options", "cause"),
    [
        (SLT.samples, {}, "needs its sample rate"),
        (SLT.samples, {"rate": 16}, "sample rate is 16"),
        (SLT.samples * np.nan, {"rate": 16000}, "not finite"),
        (SLT.samples.astype(float) * 1e300, {"rate": 16000}, "absurdly large"),
        (np.zeros(8000, np.uint8), {"rate": 8000}, "signed integers"),
        (np.zeros((100, 100)), {"rate": 8000}, "channels"),
        (b"RIFF", {"rate": 8000}, "not as bytes"),
        ("missing.wav", {}, "cannot read"),
        (VOICES / "slt-call.opus", {"channel": 0}, "numbered from 1"),
    ],
    ids=range(9),
)
def test_bad_audio_gets_a_clear_error_and_changes_nothing(opened, audio, options, cause):
    before = opened.speakers()
    with pytest.raises(SpeakerdError, match=cause):
        opened.enroll("new", VOICES / "kal16-call.opus", audio, **options)
    with pytest.raises(SpeakerdError, match=cause):
        opened.verify("slt", audio, **options)
    assert opened.speakers() == before


def test_no_audio_is_not_enough_speech(opened):
    assert opened.identify(np.empty(0), rate=8000).decision == "not_enough_speech"
    assert Heard(opened.stream(8000).end()).turns[0].decision == "not_enough_speech"


def test_one_bad_recording_stops_no_other(opened):
    results = list(opened.identify_all([VOICES / "rms-call.opus", "missing.wav", SLT.samples]))
    assert [getattr(each, "speaker", type(each)) for each in results] == ["rms", SpeakerdError, SpeakerdError]


def test_an_enrolment_from_an_array_serves_the_commands_and_warns_of_a_twin(tmp_path):
    voice = synthetic("slt", "enrol")
    with Bank(tmp_path / "new") as bank:
        enrolment = bank.enroll("Zoë", voice.samples, rate=voice.rate, groups="family")
        assert (enrolment.speech_s > 15, enrolment.warnings, bank.speakers()[0].groups) == (
            True,
            [],
            ["family"],
        )
        assert command("verify", "--bank", tmp_path / "new", "Zoë", VOICES / "slt-call.opus").returncode == 0
        assert [each.speaker for each in bank.enroll("other", VOICES / "slt-call.opus").matches] == ["Zoë"]


def test_settings_are_keywords_and_a_misspelt_one_is_refused(bank, tmp_path):
    usual, strict = (
        Bank(bank, **each).verify("slt", SLT.samples, rate=SLT.rate)
        for each in ({}, {"false_accept_rate": 1e-5})
    )
    assert strict.threshold > usual.threshold
    with pytest.raises(SpeakerdError, match="false_acept_rate"):
        Bank(bank, false_acept_rate=0.1)
    with pytest.raises(SpeakerdError):
        Bank(tmp_path / "missing", create=False)


def test_forgetting_withdraws_an_accept_at_once(opened, accepted):
    opened.forget("slt")
    assert [(each.decision, each.reason) for each in accepted.feed(b"")] == [("not_enrolled", "forgotten")]


def test_a_stream_follows_another_process_and_outlives_the_bank(bank, accepted, monkeypatch, caplog):
    clock = SimpleNamespace(monotonic=itertools.count(time.monotonic() + 1).__next__)
    monkeypatch.setattr(loaded, "time", clock)
    away = bank.rename(bank.with_name("away"))
    assert Heard(accepted.claim("slt")).verifications[-1].decision == "accept"
    assert "carrying on from memory" in caplog.text
    assert command("forget", "--bank", away.rename(bank), "slt").returncode == 0
    assert Heard(accepted.end()).verifications[-1].decision == "not_enrolled"


@pytest.mark.parametrize("audio", [np.full(16000, np.nan), "text"], ids=["nan", "text"])
def test_audio_that_is_refused_withdraws_an_accept(accepted, audio):
    with pytest.raises(SpeakerdError):
        accepted.feed(audio)
    final = Heard(accepted.end()).verifications[-1]
    assert (final.decision, final.reason) == ("inconclusive", "audio_refused")


def test_audio_that_was_lost_withdraws_an_accept(accepted):
    assert Heard(accepted.lost()).verifications[-1].reason == "audio_lost"


def test_a_voice_expires_while_nothing_is_fed(accepted, monkeypatch):
    monkeypatch.setattr(stream_module, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 140))
    withdrawal, *later = Heard(accepted.claim("slt")).verifications
    assert (withdrawal.decision, withdrawal.reason) == ("inconclusive", "voice_expired")
    assert {each.decision for each in later} == {"not_enough_speech"}


def test_a_pause_is_not_heard_and_a_turn_can_be_ended_at_will(opened):
    stream = opened.stream(SLT.rate)
    assert Heard(stream.pause() + stream.feed(synthetic("rms").samples) + stream.resume()).names == []
    assert [each.speaker for each in Heard(stream.feed(SLT.samples) + stream.end_turn()).turns] == ["slt"]


def test_threads_share_a_bank(opened):
    def name(voice):
        stream = opened.stream(SLT.rate)
        return Heard(stream.feed(synthetic(voice).samples) + stream.end()).turns[-1].speaker

    voices = ["awb", "rms", "slt"] * 3
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(name, voices)) == voices


def test_a_stream_through_a_resampler_returns_from_each_small_piece(bank):
    voice, stream = synthetic("rms"), Bank(bank).stream(44100)
    samples = soxr.resample(voice.samples, voice.rate, 44100)
    heard = Heard(each for at in range(0, len(samples), 900) for each in stream.feed(samples[at : at + 900]))
    assert set(heard.names) == {"rms"}
