"""Strangers, impostors, non-speech and changes of speaker, on real speech."""

import ctypes
import itertools

import numpy as np
import pytest

from speakerd.cli.files.recognise import load_engine
from speakerd.config.messages import Claim
from speakerd.config.settings import Settings
from speakerd.dsp import degrade
from speakerd.dsp.audio.files import Recording, read_recording
from speakerd.models.bank.enrolment import TWO_PEOPLE, assess, find_twin, prepare
from speakerd.models.decisions import thresholds as rules
from speakerd.models.decisions.attempts import Attempts
from speakerd.models.decisions.identification import Identifier
from speakerd.models.decisions.outbox import Outbox, Span
from speakerd.models.scoring import scorer
from speakerd.models.scoring.calibration import Scores
from speakerd.models.scoring.gallery import Catalogue
from speakerd.models.scoring.model import RECOGNISERS, load_model
from speakerd.models.streaming.engine import Engine
from speakerd.models.streaming.files import recognise
from speakerd.models.training.corpus import read_audio
from speakerd.models.training.processing import through_gsm
from support.speech import Heard, by_phone, excerpt, joined

SETTINGS = Settings.model_construct()


def signals():
    time = np.arange(80000) / 8000

    def tone(*hz):
        return sum(np.sin(2 * np.pi * each * time) for each in hz) / 5

    digits = np.random.default_rng(0).integers(4, size=(2, 100))[:, (time * 5).astype(int)]
    dtmf = tone(np.array([697, 770, 852, 941])[digits[0]], np.array([1209, 1336, 1477, 1633])[digits[1]])
    sounds = [
        0 * time,
        tone(1000),
        dtmf * (time % 0.2 < 0.1),
        tone(440, 480) * (time % 6 < 2),
        tone(425) * (time % 1 < 0.5),
    ]
    sounds += [1.0 * (np.arange(80000) % 1100 == 0), tone(*range(50, 1000, 50)) / 4]
    return [Recording(each.astype(np.float32), 8000) for each in sounds]


@pytest.mark.parametrize("recogniser", RECOGNISERS)
def test_non_speech_is_never_named_or_accepted_even_at_lenient_rates(real_bank, corpus, recogniser):
    settings = Settings(bank=real_bank, recogniser=recogniser, false_accept_rate=0.2, false_name_rate=0.5)
    noises = [read_recording(path) for path in sorted(corpus.glob("dev/noise/*"))]
    for report in recognise(
        [*signals(), *noises, *map(by_phone, noises)], load_engine(settings), settings, every_claim=True
    ):
        assert (report.named, report.naming.speaker, report.accepted.any()) == (set(), None, False)


@pytest.mark.parametrize("recogniser", RECOGNISERS)
def test_strangers_stay_within_the_error_limits(real_bank, corpus, recogniser):
    settings = Settings(bank=real_bank, recogniser=recogniser)
    calls = [by_phone(read_recording(path)) for path in sorted(corpus.glob("dev/strangers/*/test-*"))]
    reports = recognise(calls, load_engine(settings), settings, every_claim=True)
    assert np.mean([each.accepted for each in reports]) <= settings.false_accept_rate
    assert np.mean([bool(each.named) for each in reports]) <= settings.false_name_rate


@pytest.fixture
def places(corpus):
    random = np.random.default_rng(0)
    rooms, (train,) = (
        read_audio(corpus / "dev/rooms", "air_binaural"),
        read_audio(corpus / "dev/noise", "train"),
    )
    return {
        "as recorded": lambda x: Recording(x, 16000),
        "an office": lambda x: Recording(degrade.convolve(x, rooms[random.integers(len(rooms))]), 16000),
        "one spot": lambda x: Recording(degrade.convolve(x, rooms[8]), 16000),
        "that spot by phone": lambda x: by_phone(Recording(degrade.convolve(x, rooms[8]), 16000)),
        "GSM": lambda x: Recording(through_gsm(degrade.telephone(x, 16000)), 8000),
        "overload": lambda x: Recording((x * 8 / np.abs(x).max()).clip(-1, 1), 16000),
        "a compressor": lambda x: Recording(
            x / np.sqrt(np.convolve(x * x, np.hanning(800), "same") + x.var() * 4), 16000
        ),
        "a train": lambda x: by_phone(
            Recording(degrade.add_noise(x, 16000, np.resize(train, len(x)), 8), 16000)
        ),
    }


@pytest.mark.parametrize(
    ("enrol_in", "call_from"),
    [
        *((each, each) for each in ("an office", "one spot", "GSM", "a train")),
        ("one spot", "that spot by phone"),
        ("an office", "as recorded"),
    ],
)
def test_a_place_lets_no_impostor_in_and_does_not_lock_its_speakers_out(corpus, places, enrol_in, call_from):
    model, folders = load_model(SETTINGS), sorted(corpus.glob("dev/speakers/*"))[:16]
    voiceprints = np.stack([model.enrol([places[enrol_in](*read_audio(each, "enrol"))]) for each in folders])
    engine = Engine(scorer.Scorer(model, Catalogue([each.name for each in folders], voiceprints), SETTINGS))
    calls = [places[call_from](*read_audio(each, f"test-{take}")) for each in folders for take in range(3)]
    accepted = np.array([each.accepted for each in recognise(calls, engine, SETTINGS, every_claim=True)])
    is_own = np.eye(len(folders), dtype=bool).repeat(3, 0)
    assert accepted[~is_own].mean() <= SETTINGS.false_accept_rate
    assert accepted[is_own].mean() > 0.3


@pytest.mark.parametrize("place", ["an office", "overload", "a compressor"])
def test_the_place_meter_hears_rooms_and_gear(people, places, place):
    model = load_model(SETTINGS)
    for name in ("bob", "cat", "dan"):
        clean = people.enrols(name)
        (_, before), (_, after) = (
            model.place_meter.measure([each], model.recogniser.gate)
            for each in (clean, places[place](clean.samples))
        )
        assert after > before + 0.3


@pytest.mark.parametrize("pause_s", [0, 1.5])
def test_a_takeover_changes_the_name_and_withdraws_the_accept(engine, people, pause_s):
    delays = []
    for former, newcomer in itertools.permutations(["ann", "bob", "dan"], 2):
        call = joined(people.calls(former), pause_s, people.calls(newcomer))
        (report,) = recognise([call], engine, SETTINGS, claim=Claim(former))
        heard = Heard(report.messages)
        assert list(dict.fromkeys(heard.names)) == [former, newcomer]
        decisions = [each.decision for each in heard.verifications]
        withdrawal = heard.verifications[len(decisions) - decisions[::-1].index("accept")]
        assert (withdrawal.reason is not None, decisions[-1] != "accept", report.naming.decision) == (
            True,
            True,
            "unknown",
        )
        delays.append(withdrawal.end_s - 10 - pause_s)
    assert 0 < min(delays) <= np.median(delays) <= 6


def test_a_change_of_speaker_withdraws_the_accept_before_the_new_voice_is_scored(engine, people):
    (report,) = recognise([people.calls("ann")], engine, SETTINGS, claim=Claim("ann"))
    assert report.verification.decision == "accept"
    report.change_speaker()
    assert (report.verification.decision, report.verification.reason) == ("inconclusive", "speaker_changed")


def test_evidence_for_a_claim_adds_up_across_pauses(engine, people):
    voice = people.calls("cat")
    call = joined(*(part for start in range(0, 10, 2) for part in (excerpt(voice, start, start + 2), 1.5)))
    (report,) = recognise([call], engine, SETTINGS, claim=Claim("cat"))
    assert len(report.turns) >= 5
    assert (report.verification.decision, report.verification.speech_s) == (
        "accept",
        report.summary()["speech_s"],
    )


def test_every_claim_reports_what_single_claims_would_get(engine, people):
    call = joined(people.calls("ann"), people.calls("bob"))
    summary = recognise([call], engine, SETTINGS, every_claim=True)[0].summary()
    for name in ("ann", "bob", "cat"):
        decisions = [
            each.decision
            for each in Heard(
                recognise([call], engine, SETTINGS, claim=Claim(name))[0].messages
            ).verifications
        ]
        assert (name in summary["accepted"], name in summary["verified"]) == (
            "accept" in decisions,
            decisions[-1] == "accept",
        )


def test_further_claims_share_one_false_accept_rate_however_slowly_they_come():
    attempts = Attempts(0.01)
    shares = [attempts.share(str(name), now=name * 30_000) for name in range(500)]
    assert shares == sorted(shares, reverse=True)
    assert 0.99 < sum(shares) <= 1


def test_names_are_forgotten_two_minutes_after_the_voice_that_they_were_tried_on():
    attempts = Attempts(0.01)
    first, *_ = (attempts.share(name, now=0) for name in "abc")
    attempts.start_voice(now=100)
    assert attempts.share("a", now=6000) < first / 10
    assert attempts.share("a", now=6200) == first


@pytest.mark.parametrize("pause_s", [0, 1.5])
def test_a_file_that_is_half_a_strangers_gets_no_name(engine, people, pause_s):
    for name, take in itertools.product(["ann", "bob", "cat", "dan"], range(3)):
        pair = people.says(name, take), pause_s, people.says("stranger", take)
        reports = recognise([joined(*pair), joined(*pair[::-1])], engine, SETTINGS)
        assert [each.naming.decision for each in reports] == ["unknown"] * 2, (name, take)


def test_trying_other_claims_first_raises_the_threshold(engine, people):
    (report,) = recognise([people.calls("ann")], engine, SETTINGS, claim=Claim("ann"))
    first = report.verification.threshold
    for name in ("bob", "cat", "dan", "ann"):
        engine.claim([(report, Claim(name))])
    assert report.verification.threshold > first + 1


def test_a_name_needs_more_in_a_larger_bank_and_a_lead_over_the_runner_up():
    def decide(ratios, rarity, speakers):
        scores = Scores(np.array(ratios), np.array([rarity, 0]), np.ones(2))
        heard = rules.Heard([100, 0, 0, 400], rules.Panel(["a", "b"], np.arange(2)), scores)
        return rules.name(heard, lambda _: 0.05 / speakers).speaker

    assert [
        decide([8.0, 0], 3, 2),
        decide([8.0, 0], 3, 200),
        decide([8.0, 0], 5, 200),
        decide([8.0, 7.5], 5, 2),
    ] == ["a", None, "a", None]


def test_a_new_name_needs_a_wide_lead_over_the_one_just_given():
    def names(*turns, frames_apart=250):
        messages, panel = [], rules.Panel(["ann", "bob"], np.arange(2))
        identifier = Identifier(Outbox(("feed", "stream"), "model", messages.append), 0.05)
        for at, ratios in enumerate(np.array(turns, np.float32)):
            heard = rules.Heard([200, 0, 0, 600], panel, Scores(ratios, ratios, np.ones(2)))
            identifier.hear(heard, None, Span(200, at * frames_apart, at * frames_apart + 200), 2, final=True)
        return [each.speaker for each in messages]

    assert names((9, 0), (3, 7), frames_apart=1000) == ["ann", "bob"]
    assert names((9, 0), (3, 7), (3, 7), (0, 7), (3, 7)) == ["ann", None, None, "bob", "bob"]


@pytest.mark.filterwarnings("error")
def test_comparing_voices_gives_no_warning_whatever_the_stack_holds(engine):
    class Litter(ctypes.Structure):
        _fields_ = [("signalling_nans", ctypes.c_uint32 * 16384)]

    quality = np.array([[100, 300, 0, 300]], np.float32)
    ctypes.CDLL(None).getpid(Litter((0x7F800001,) * 16384))
    assert np.isfinite(engine.scorer.model.calibration.same_voice(np.ones(1), quality, quality)).all()


def test_a_shortlist_gives_the_scores_of_the_whole_bank(engine, people, monkeypatch):
    calls = [people.calls("ann"), people.says("dan")]
    whole = recognise(calls, engine, SETTINGS, claim=Claim("bob"))
    monkeypatch.setattr(scorer, "_SCORED_IN_FULL", 2)
    monkeypatch.setattr(scorer, "_CANDIDATES", 1)
    for full, short in zip(whole, recognise(calls, engine, SETTINGS, claim=Claim("bob")), strict=True):
        assert (short.naming.speaker, len(short.whole.panel.speakers)) == (full.naming.speaker, 1)
        assert (short.naming.score, short.verification.score) == pytest.approx(
            (full.naming.score, full.verification.score), abs=2e-3
        )


def test_enrolment_measures_and_warns(engine, people):
    model = engine.scorer.model
    (ann, cat) = (people.enrols(name) for name in ("ann", "cat"))

    def assessed(*recordings, earlier=()):
        return assess([prepare(each, model) for each in recordings], earlier, model)

    noise = degrade.white_noise(len(ann.samples), np.random.default_rng(0))
    noisy = assessed(Recording(degrade.add_noise(ann.samples, 16000, noise, 8), 16000))
    assert (noisy.snr_db, noisy.warnings[0][:5]) == (pytest.approx(8, abs=2), "noisy")
    assert (
        assessed(Recording(np.clip(ann.samples / ann.samples.std(), -2, 2), 16000))
        .warnings[0]
        .startswith("clipped")
    )
    assert assessed(ann, people.says("ann")).warnings == []
    assert assessed(joined(ann, excerpt(cat, 0, 12))).warnings == [TWO_PEOPLE]
    assert assessed(cat, earlier=[prepare(ann, model).clip]).warnings == [TWO_PEOPLE]
    again = [prepare(people.says("ann", take), model).clip for take in range(2)]
    assert [find_twin(name, again, engine.scorer) for name in ("annie", "ann")] == ["ann", None]


def test_sound_that_the_gate_doubts_gets_no_name_however_high_it_scores():
    def decide(mean_odds):
        scores = Scores(np.array([20.0]), np.array([9.0]), np.ones(1))
        heard = rules.Heard([100, 0, 0, 100 * mean_odds], rules.Panel(["a"], np.arange(1)), scores)
        return rules.name(heard, lambda _: 0.05).decision

    assert [decide(3), decide(0)] == ["identified", "not_enough_speech"]
