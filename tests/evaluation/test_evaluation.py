"""`evaluate`, `calibrate`, `study` and `train`."""

import json
import re

import numpy as np
import pytest
from matplotlib.font_manager import findSystemFonts, fontManager
from matplotlib.image import imread
from scipy.optimize import brentq
from scipy.stats import binomtest
from sklearn.metrics import log_loss, roc_curve

from speakerd.config.errors import SpeakerdError
from speakerd.config.loading import load_settings
from speakerd.evaluation.charts import drawing
from speakerd.evaluation.datasets import from_list, read_trials
from speakerd.evaluation.metrics import Curve, cllr, most_errors, most_permissive_equal_error, with_intervals
from support.processes import free_port, json_lines, one_line_error, speakerd
from support.speech import VOICES


@pytest.mark.parametrize("seed", range(3))
def test_metrics_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    is_target, weights = random.random(3000) < 0.1, random.integers(1, 4, 3000)
    scores = random.normal(3 * is_target - 1.5).round(seed)  # with ties
    false_accepts, hits, _ = roc_curve(is_target, scores, sample_weight=weights, drop_intermediate=False)
    curve = Curve(scores, is_target)
    assert curve.equal_error_rate(weights) == pytest.approx(
        brentq(lambda x: 1 - x - np.interp(x, false_accepts, hits), 0, 1)
    )
    assert curve.min_dcf(weights) == pytest.approx((1 - hits + 99 * false_accepts).min())
    balanced = weights / np.where(is_target, weights[is_target].sum(), weights[~is_target].sum())
    assert cllr(scores, is_target, weights) == pytest.approx(
        log_loss(is_target, 1 / (1 + np.exp(-scores)), sample_weight=balanced) / np.log(2)
    )


def test_intervals_are_as_wide_as_the_spread_between_people():
    values = np.random.default_rng(0).normal(0, 1, 100)
    found = with_intervals(lambda drawn: {"mean": float(drawn @ values / 100), "undefined": np.nan}, 100)
    assert (found["mean"]["high"] - found["mean"]["low"], found["undefined"]) == (
        pytest.approx(3.92 * values.std() / 10, rel=0.2),
        None,
    )


def test_few_trials_get_an_exact_upper_bound():
    for errors in (0, 1, 5):
        assert most_errors(errors / 36, 36, 36) == pytest.approx(binomtest(errors, 36).proportion_ci().high)
    assert most_errors(0, 3600, 36) == most_errors(0, 36, 36)


def test_evaluate_flags_a_rate_over_the_limit_and_claims_no_certainty(tmp_path):
    (tmp_path / "visitor").mkdir()
    (tmp_path / "visitor/test.opus").symlink_to(VOICES / "rms-call.opus")  # who sounds just like rms
    for voice in ("awb", "rms", "slt"):
        (tmp_path / voice).mkdir()
        for use, file in (("enrol", "enrol"), ("call", "test")):
            (tmp_path / voice / f"{file}.opus").symlink_to(VOICES / f"{voice}-{use}.opus")
    result = speakerd("evaluate", tmp_path, "--html", tmp_path / "report.html")
    assert "OVER THE LIMIT: impostors accepted at any moment, 11.11%" in result.stdout
    assert re.search(r"not accepted at the end +0.00% +0.00% to 70.76%", result.stdout)
    assert "over the limit of 1.00%" in (tmp_path / "report.html").read_text()


def test_the_papers_threshold_is_the_most_permissive():
    assert most_permissive_equal_error(np.array([0.8, 0.9]), np.array([0.1, 0.3])) == pytest.approx(0.3)


@pytest.mark.parametrize(
    "data",
    [
        b"1 a.wav b.wav\n0 a.wav c.wav\n",
        b"a.wav  b.wav   target\na.wav c.wav nontarget",
        b"\xef\xbb\xbfEnrol;Test;Label\r\n\r\na.wav;b.wav;TARGET\r\na.wav; c.wav ;Non-Target\r\n;;\r\n",
        "label\tfile1\tfile2\n1\ta.wav\tb.wav\n0\ta.wav\tc.wav\n".encode("utf-16"),
        b"notes,label,test,enrolment\nx,target,b.wav,a.wav\ny,nontarget,c.wav,a.wav",
        b"Trials, January 2027\nby the fraud team,,\n\nenrol,test,target\na.wav,b.wav,1\na.wav,c.wav,0",
        b'"1","a.wav","b.wav",\r"0","a.wav","c.wav",\r',
    ],
)
def test_trial_lists_as_people_save_them(data, tmp_path):
    (tmp_path / "trials").write_bytes(data)
    assert list(read_trials(tmp_path / "trials")) == [("a.wav", "b.wav", True), ("a.wav", "c.wav", False)]


@pytest.mark.parametrize(
    "text",
    [
        "a.wav b.wav taget\na.wav c.wav target",
        "ann ann-b taget\nann bob target",
        "1 a.wav\n",
        "My trials\n1 a.wav b.wav",
        "#REF!,a.wav,b.wav\n1,a.wav,c.wav",
    ],
)
def test_a_bad_first_line_is_not_taken_for_a_header(text, tmp_path):
    (tmp_path / "trials").write_text(text)
    with pytest.raises(SpeakerdError, match=f"line 1.*{re.escape(text.splitlines()[0])}"):
        list(read_trials(tmp_path / "trials"))


def test_a_kaldi_list_finds_its_files_and_people_and_runs_no_command(tmp_path):
    names = [f"{voice}-{use}" for voice in ("slt", "rms") for use in ("enrol", "call")]
    (tmp_path / "wav.scp").write_text("".join(f"{name} {VOICES / name}.opus\n" for name in names))
    (tmp_path / "spk2utt").write_text("slt slt-enrol\n")
    (tmp_path / "trials").write_text(
        "slt slt-call target\nslt rms-call nontarget\nrms-enrol rms-call target\n"
    )
    (summary,) = json_lines(speakerd("evaluate", "--json", tmp_path / "trials"))
    assert [summary[key] for key in ("people", "target_trials", "impostor_trials")] == [2, 2, 1]
    assert summary["figures"]["eer"]["value"] == 0
    (tmp_path / "wav.scp").write_text("slt-enrol sox a.wav -t wav - |\n")
    with pytest.raises(SpeakerdError, match="never run"):
        from_list(tmp_path / "trials", None)


def link_speakers(source, target, count, patterns, names=()):
    for at, folder in enumerate(sorted(source.iterdir())[:count]):
        (mine := target / (names[at] if at < len(names) else folder.name)).mkdir(parents=True)
        for file in (file for pattern in patterns for file in folder.glob(pattern)):
            (mine / file.name).symlink_to(file)
    return target


def test_evaluate_reports_and_noise_makes_it_worse(corpus, tmp_path):
    folder = link_speakers(
        corpus / "dev/speakers", tmp_path / "site", 6, ["enrol*", "test-[0-3]*"], ["<script>x", "$a$"]
    )
    (clean,) = json_lines(speakerd("evaluate", "--json", folder, "--html", tmp_path / "report.html"))
    assert [clean[key] for key in ("people", "target_trials", "impostor_trials")] == [6, 24, 120]
    assert all(each["low"] <= each["value"] <= each["high"] for each in clean["figures"].values() if each)
    assert clean["figures"]["top1"]["value"] > 0.8
    page = (tmp_path / "report.html").read_text()
    assert ("<script>" in page, "&lt;script&gt;x" in page, re.findall(r'(?:src|href)="(.{4})', page)) == (
        False,
        True,
        ["data"] * 4,
    )
    shares = [each["accepted"] for each in clean["accepted_by_seconds"]]
    assert shares == sorted(shares)
    assert shares[0] < 1 - clean["figures"]["false_reject"]["value"] <= shares[-1] + 1e-4
    assert clean["never_accepted"] == []

    table = speakerd("evaluate", folder, "--telephone", "--snr", -3, "--noise", corpus / "dev/noise").stdout
    assert "recorded noise added at -3 dB, then a simulated telephone line" in table
    assert re.search(r"never accepted: .+ \(0 of 4\)", table)
    assert float(re.search(r"Cllr, bits +(\S+)", table)[1]) > clean["figures"]["cllr"]["value"]


@pytest.mark.slow
def test_calibrate_applies_to_its_feed_and_model_alone_and_can_be_undone(corpus, bank, tmp_path):
    def score(*arguments):
        return json_lines(
            speakerd("identify", "--bank", bank, "--json", VOICES / "slt-call.opus", *arguments)
        )[0]["score"]

    few = link_speakers(corpus / "dev/speakers", tmp_path / "few", 5, ["*"])
    assert "too little" in one_line_error(speakerd("calibrate", "--bank", bank, few))
    before = score()
    folder = link_speakers(
        corpus / "dev/speakers", tmp_path / "site", 16, ["enrol*", "test-[0-2]*"], ["Ann Onymous"]
    )
    result = speakerd("calibrate", "--bank", bank, folder, "--feed", "trunk")
    assert (
        result.returncode,
        "held-out" in result.stdout,
        bool(re.search("before.*after", result.stdout)),
    ) == (0, True, True)
    assert score("--feed", "other") == pytest.approx(before, abs=2e-3)
    assert score("--feed", "trunk") != pytest.approx(before, abs=0.05)
    assert (
        "another model"
        in speakerd(
            "doctor",
            "--bank",
            bank,
            env={"SPEAKERD_RECOGNISER": "sphericity", "SPEAKERD_EMBEDDED_PORT": str(free_port())},
        ).stdout
    )
    assert speakerd("forget", "--bank", bank, "Ann Onymous").returncode == 0
    assert b"Ann Onymous" not in bank.read_bytes()
    assert speakerd("calibrate", "--bank", bank, "--undo", "--feed", "trunk").returncode == 0
    assert score("--feed", "trunk") == before


def test_identify_draws_a_picture(bank, tmp_path):
    assert (
        speakerd(
            "identify", "--bank", bank, "--plot", tmp_path / "out.png", VOICES / "slt-call.opus"
        ).returncode
        == 0
    )
    picture = imread(tmp_path / "out.png")
    assert (np.ptp(picture[..., :3], axis=2) > 0.3).sum() > 500  # the speakers' lines are in colour


@pytest.fixture(scope="module")
def small_corpus(corpus, tmp_path_factory):
    small = tmp_path_factory.mktemp("corpus")
    link_speakers(corpus / "dev/speakers", small / "dev/speakers", 3, ["enrol*", "test-[01]*", "same-1*"])
    (small / "train/speakers").mkdir(parents=True)
    (small / "dev/mics").mkdir()
    chosen = [
        *sorted(corpus.glob("train/speakers/librispeech*"))[:20],
        *sorted(corpus.glob("dev/mics/*"))[:2],
    ]
    for path in (*chosen, corpus / "train/noise", corpus / "train/rooms", corpus / "bilingual"):
        (small / path.relative_to(corpus)).symlink_to(path)
    return small


@pytest.mark.slow
def test_study_conditions_ends_with_a_setting_to_paste(small_corpus, tmp_path):
    result = speakerd(
        "study", "conditions", small_corpus, "-k", 2, "--grid", "tables", "--plot", tmp_path / "maps.png"
    )
    assert result.stdout.count("Trained on") == 14
    (tmp_path / "pasted.toml").write_text(result.stdout.splitlines()[-1])
    assert len(load_settings(tmp_path / "pasted.toml").conditions_db) == 2
    assert re.search(r"\n30 dB +100.0", result.stdout)
    assert imread(tmp_path / "maps.png").size


@pytest.mark.slow
def test_study_features_finds_the_ties_and_the_worth_of_cms(small_corpus, tmp_path):
    study = json.loads(
        speakerd("study", "features", small_corpus, "--json", "--plot", tmp_path / "maps.png").stdout
    )
    eer = study["eer"]
    assert (len(eer), eer["cms"], eer["lpcc"]) == (13, eer["cms+lw"], eer["pf"])
    assert study["language_eer"].keys() == eer.keys()
    assert eer["cms+acw"]["none"][0] < 10


@pytest.mark.slow
def test_train_makes_a_model_that_can_be_used(small_corpus, bank, tmp_path):
    result = speakerd("train", small_corpus, "--out", tmp_path / "model", "--effort", 0.02)
    assert result.returncode == 0, result.stderr
    env = {"SPEAKERD_MODEL": str(tmp_path / "model")}
    (line,) = json_lines(
        speakerd("identify", "--bank", bank, "--json", "--all-scores", VOICES / "slt-call.opus", env=env)
    )
    assert max(line["scores"], key=line["scores"].get) == "slt"


def test_chinese_names_are_drawn_as_themselves(tmp_path):
    if not (fonts := [path for path in findSystemFonts() if "DroidSansFallback" in path]):
        pytest.skip("needs the font Droid Sans Fallback")
    fontManager.addfont(fonts[0])  # matplotlib's list may be older than the font
    for name in "李雷":
        with drawing(1, 1, tmp_path / f"{name}.png") as figure:
            figure.text(0.5, 0.5, name)
    assert not np.array_equal(imread(tmp_path / "李.png"), imread(tmp_path / "雷.png"))
