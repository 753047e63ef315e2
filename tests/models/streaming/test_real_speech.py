"""Strangers, impostors, non-speech and changes of speaker, on real speech."""

import itertools

import numpy as np
import pytest

from speakerd.config.messages import Claim
from speakerd.config.settings import Settings
from speakerd.dsp import degrade
from speakerd.dsp.audio.files import Recording, read_recording
from speakerd.dsp.clips import speech_chunks
from speakerd.models.scoring.gallery import Gallery
from speakerd.models.scoring.model import RECOGNISERS, load_model
from speakerd.models.scoring.scorer import Scorer
from speakerd.models.streaming.files import recognise
from speakerd.models.training.corpus import read_audio
from speakerd.models.training.processing import through_gsm
from support.speech import Heard, by_phone, excerpt, joined, scorer_for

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
    scorer = scorer_for(real_bank, recogniser=recogniser, false_accept_rate=0.2, false_name_rate=0.5)
    noises = [read_recording(path) for path in sorted(corpus.glob("dev/noise/*"))]
    for report in recognise([*signals(), *noises, *map(by_phone, noises)], scorer, every_claim=True):
        assert (report.named, report.naming.speaker, report.claims.accepted.any()) == (set(), None, False)


@pytest.mark.parametrize("recogniser", RECOGNISERS)
def test_strangers_stay_within_the_error_limits(real_bank, corpus, people, recogniser):
    scorer = scorer_for(real_bank, recogniser=recogniser)
    calls = [by_phone(read_recording(path)) for path in sorted(corpus.glob("dev/strangers/*/test-*"))]
    reports = recognise(calls, scorer, every_claim=True)
    assert np.mean([each.claims.accepted for each in reports]) <= SETTINGS.false_accept_rate
    assert np.mean([bool(each.named) for each in reports]) <= SETTINGS.false_name_rate
    # The limits mean nothing if the same thresholds shut everyone out.
    names = ["ann", "bob", "cat", "dan"]
    own = recognise([by_phone(people.reads_on(name)) for name in names], scorer, every_claim=True)
    assert sum(name in each.recognition().accepted for name, each in zip(names, own, strict=True)) >= 2
    assert any(name in each.named for name, each in zip(names, own, strict=True))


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
        *(
            (each, each)
            for each in (
                "as recorded",
                "an office",
                "one spot",
                "that spot by phone",
                "GSM",
                "a train",
                "a compressor",
            )
        ),
        ("overload", "overload"),
        ("one spot", "that spot by phone"),
        ("an office", "as recorded"),
    ],
)
@pytest.mark.slow
def test_a_place_lets_no_impostor_in_and_does_not_lock_its_speakers_out(corpus, places, enrol_in, call_from):
    model, folders = load_model(SETTINGS), sorted(corpus.glob("dev/speakers/*"))[:16]
    voiceprints = np.stack([model.enrol([places[enrol_in](*read_audio(each, "enrol"))]) for each in folders])
    scorer = Scorer(model, Gallery([each.name for each in folders], voiceprints), SETTINGS)
    calls = [places[call_from](*read_audio(each, f"test-{take}")) for each in folders for take in range(3)]
    accepted = np.array([each.claims.accepted for each in recognise(calls, scorer, every_claim=True)])
    is_own = np.eye(len(folders), dtype=bool).repeat(3, 0)
    assert accepted[~is_own].mean() <= SETTINGS.false_accept_rate
    assert accepted[is_own].mean() > 0.3


@pytest.mark.parametrize("name", ["ann", "bob", "cat", "dan"])
@pytest.mark.parametrize("place", ["an office", "overload", "a compressor"])
def test_the_channel_meter_hears_rooms_and_gear(request, people, places, place, name):
    if (place, name) == ("an office", "ann"):
        request.applymarker(
            pytest.mark.xfail(strict=True, reason="her own room reads nearly as high already")
        )
    model, clean = load_model(SETTINGS), people.enrols(name)
    before, after = (
        model.channel_meter.measure([speech_chunks(each.samples, each.rate, model.recogniser.gate)])
        for each in (clean, places[place](clean.samples))
    )
    assert after > before + 0.3


@pytest.mark.parametrize("pause_s", [0, 1.5])
def test_a_takeover_changes_the_name_and_withdraws_the_accept(scorer, people, pause_s):
    delays = []
    for former, newcomer in itertools.permutations(["ann", "bob", "cat", "dan"], 2):
        call = joined(people.calls(former), pause_s, people.calls(newcomer))
        (report,) = recognise([call], scorer, claim=Claim(former))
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


def test_evidence_for_a_claim_adds_up_across_pauses(scorer, people):
    voice = people.calls("cat")
    call = joined(*(part for start in range(0, 10, 2) for part in (excerpt(voice, start, start + 2), 1.5)))
    (report,) = recognise([call], scorer, claim=Claim("cat"))
    assert len(report.turns) >= 5
    assert (report.verification.decision, report.verification.speech_s) == (
        "accept",
        report.recognition().speech_s,
    )


def test_every_claim_reports_what_single_claims_would_get(scorer, people):
    call = joined(people.calls("ann"), people.calls("bob"))
    result = recognise([call], scorer, every_claim=True)[0].recognition()
    assert (result.accepted, result.verified) == (["ann", "bob"], ["bob"])
    for name in ("ann", "bob", "cat"):
        heard = Heard(recognise([call], scorer, claim=Claim(name))[0].messages)
        decisions = [each.decision for each in heard.verifications]
        assert (name in result.accepted, name in result.verified) == (
            "accept" in decisions,
            decisions[-1] == "accept",
        )


@pytest.mark.parametrize("pause_s", [0, 1.5])
@pytest.mark.parametrize("is_fused", [False, True])
@pytest.mark.slow
def test_a_file_that_is_half_a_strangers_gets_no_name(request, real_bank, people, pause_s, is_fused):
    scorer = scorer_for(real_bank, neural_model=request.getfixturevalue("neural_model") if is_fused else None)
    for name, take in itertools.product(["ann", "bob", "cat", "dan"], range(3)):
        pair = people.says(name, take), pause_s, people.says("stranger", take)
        reports = recognise([joined(*pair), joined(*pair[::-1])], scorer)
        assert [each.naming.decision for each in reports] == ["unknown"] * 2, (name, take)
