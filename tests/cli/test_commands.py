"""The commands that work on files and the bank."""

import numpy as np
import pytest

from speakerd.dsp.audio.files import Recording
from support.processes import json_lines, one_line_error, speakerd
from support.speech import VOICES, excerpt, save, synthetic


def speech_of(bank):
    return {
        line["id"]: line["speech_s"] for line in json_lines(speakerd("speakers", "--bank", bank, "--json"))
    }


def test_the_demo_decides_rightly():
    result = speakerd("demo")
    assert (result.returncode, result.stderr) == (0, "")
    assert "synthetic" in result.stdout
    for line in (
        "slt-claims-slt  verification, final  slt: accept",
        "rms-in-noise  identification, final  rms",
        "stranger  identification, final  unknown",
        "awb-claims-slt  verification, final  slt: reject",
    ):
        assert line in result.stdout


def test_identify_prints_the_contracted_fields(bank):
    (line,) = json_lines(
        speakerd("identify", "--bank", bank, "--json", "--all-scores", VOICES / "slt-call.opus")
    )
    assert line["file"] == str(VOICES / "slt-call.opus")
    assert (line["decision"], line["speaker"]) == ("identified", "slt")
    assert line["named"] == line["accepted"] == line["verified"] == ["slt"]
    assert line["scores"].keys() == {"awb", "rms", "slt"}
    assert line["score"] == pytest.approx(line["scores"]["slt"], abs=1e-3)
    assert line["speech_s"] == pytest.approx(sum(turn["speech_s"] for turn in line["turns"]))


@pytest.mark.parametrize(
    ("claim", "file", "status"),
    [
        ("slt", "slt-call.opus", 0),
        ("slt", "rms-call.opus", 1),
        ("eve", "slt-call.opus", 1),
        ("slt", "README.md", 2),
    ],
)
def test_verify_exits_by_its_decision(bank, claim, file, status):
    assert speakerd("verify", "--bank", bank, claim, VOICES / file).returncode == status


def test_a_broken_file_is_named_and_the_rest_are_done(bank, tmp_path):
    (tmp_path / "calls").mkdir()
    (tmp_path / "calls/a.wav").write_bytes(b"RIFF")
    save(synthetic("awb"), tmp_path / "calls/b.wav")
    result = speakerd("identify", "--bank", bank, "--json", tmp_path / "calls")
    assert "a.wav" in one_line_error(result)
    assert [line["speaker"] for line in json_lines(result)] == ["awb"]


def test_enrolling_again_adds_and_replace_starts_over(bank):
    before = speech_of(bank)
    for _ in range(2):  # the same clip is not counted twice
        result = speakerd("enroll", "--bank", bank, "slt", VOICES / "slt-call.opus")
        assert all(word in result.stdout for word in ("s of speech", "SNR", "clipped"))
    added = speech_of(bank)["slt"] - before["slt"]
    assert 5 < added < 10
    speakerd("enroll", "--bank", bank, "--replace", "slt", VOICES / "slt-call.opus")
    assert speech_of(bank) == before | {"slt": pytest.approx(added)}


@pytest.mark.parametrize("replace", [[], ["--replace"]])
def test_a_refused_enrolment_gives_its_reason_and_changes_nothing(bank, tmp_path, replace):
    before = bank.read_bytes()
    silence = save(Recording(np.zeros(80000, np.float32), 8000), tmp_path / "silence.wav")
    brief = save(excerpt(synthetic("slt"), 0, 2), tmp_path / "brief.wav")
    assert "no speech" in one_line_error(speakerd("enroll", "--bank", bank, *replace, "slt", silence))
    assert "3 s is the least" in one_line_error(speakerd("enroll", "--bank", bank, "--replace", "slt", brief))
    assert bank.read_bytes() == before


def test_forget_is_all_or_nothing(bank):
    assert "'eve' is not enrolled" in one_line_error(speakerd("forget", "--bank", bank, "slt", "eve"))
    assert speakerd("forget", "--bank", bank, "awb").returncode == 0
    assert speech_of(bank).keys() == {"rms", "slt"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["identify", "--bank", "missing", VOICES], "no bank at missing"),
        (["identify", "--bank", VOICES / "README.md", VOICES], "not a database"),
        (["identify", "--recogniser", "magic", VOICES], "bad setting recogniser"),
        (["run", "--config", "missing.toml"], "cannot read the settings in missing.toml"),
        (["enroll", "ann"], "give SPEAKER FILE"),
        (["enroll", VOICES / "slt-call.opus", VOICES / "slt-enrol.opus"], "give the speaker's name before"),
        (["enroll", "--from-dir", "missing"], "missing is not a folder"),
        (["verify", "slt", VOICES], "is a directory"),
        (["bank", "export", "missing/copy"], "no folder missing"),
        (["evaluate", "--snr", "nan", VOICES], "nan is not a number"),
        (["idnetify"], "No such command"),
    ],
)
def test_a_mistake_gets_one_line(arguments, cause, tmp_path):
    assert cause in one_line_error(speakerd(*arguments, cwd=tmp_path))
