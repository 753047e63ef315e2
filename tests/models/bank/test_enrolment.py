"""What enrolment lets in, on real speech."""

import shutil

import numpy as np
import pytest

from speakerd import Bank, SpeakerdError
from speakerd.dsp import degrade
from speakerd.dsp.audio.files import Recording
from support.speech import by_phone, excerpt, in_turns, joined


@pytest.fixture
def family(real_bank, tmp_path):
    with Bank(shutil.copy(real_bank, tmp_path)) as bank:
        yield bank


@pytest.fixture(params=["gmm", "fused"])
def empty(request, tmp_path):
    network = request.getfixturevalue("neural_model") if request.param == "fused" else None
    with Bank(tmp_path / "empty", neural_model=network) as bank:
        yield bank


def refusal(bank, speaker, *audio, **options):
    """Gives its cause, having checked that nothing was stored."""
    before = bank.settings.bank.read_bytes()
    with pytest.raises(SpeakerdError) as raised:
        bank.enroll(speaker, *audio, **options)
    assert bank.settings.bank.read_bytes() == before
    return raised.value.cause


def in_noise(recording, snr_db):
    noise = degrade.white_noise(len(recording.samples), np.random.default_rng(0))
    return Recording(degrade.add_noise(recording.samples, recording.rate, noise, snr_db), recording.rate)


def test_enrolment_measures_and_warns(family, people):
    voice = people.enrols("stranger")
    noisy = family.enroll("noisy", in_noise(voice, 8))
    assert (noisy.snr_db, noisy.warnings[0][:5]) == (pytest.approx(8, abs=2), "noisy")
    loud = Recording(np.clip(voice.samples / voice.samples.std(), -2, 2), 16000)
    assert family.enroll("loud", loud).warnings[0].startswith("clipped")
    assert [family.clips(name)[0].quality for name in ("noisy", "loud", "bob")] == [
        "noisy",
        "clipped",
        "good",
    ]


def test_only_the_owners_speech_is_added(empty, people):
    empty.enroll("bob", people.enrols("bob"))
    for name in ("dan", "stranger"):
        assert refusal(empty, "bob", people.says(name)) == "different_voice"
        assert refusal(empty, "bob", people.calls(name, 1)) == "different_voice"
    assert empty.enroll("bob", people.calls("bob")).speech_s > 6


def test_replace_starts_over_and_force_overrules(family, people):
    stranger = people.says("stranger")
    family.enroll("bob", stranger, force=True)
    family.enroll("dan", stranger, replace=True)
    assert [len(family.clips(name)) for name in ("bob", "dan")] == [2, 1]
    assert [each.event for each in family.history()][:2] == ["replaced", "forced"]
    assert refusal(family, "cat", excerpt(stranger, 0, 2), replace=True) == "too_little_speech"


@pytest.mark.parametrize("turn_s", [1.5, 5])
def test_two_people_in_turns_are_refused(empty, people, turn_s):
    talk = in_turns(people.enrols("bob"), people.enrols("dan"), turn_s, turn_s)
    assert refusal(empty, "pair", talk if turn_s > 2 else by_phone(talk)) == "several_voices"


def test_two_people_in_files_of_their_own_are_refused(family, people):
    assert refusal(family, "pair", people.enrols("bob"), people.enrols("stranger")) == "several_voices"
    commands = [excerpt(people.enrols(name), at, at + 3) for at in range(0, 15, 3) for name in ("bob", "cat")]
    assert refusal(family, "pair", *commands) == "several_voices"


def test_a_clearly_dominant_voice_is_kept_without_the_other(empty, people):
    result = empty.enroll("bob", in_turns(people.enrols("bob"), people.enrols("cat"), 11, 3))
    assert (10 < result.speech_s < 21, "another person" in result.warnings[-1]) == (True, True)
    assert [empty.verify("bob", people.says(name)).decision for name in ("bob", "cat")] == [
        "accept",
        "reject",
    ]


def test_a_stray_file_of_another_person_is_left_out(family, people):
    family.enroll("new", people.enrols("stranger"), excerpt(people.says("cat"), 0, 6))
    assert [each.speech_s > 20 for each in family.clips("new")] == [True]


def test_all_matches_in_the_group_are_data_and_none_outside_it(family, people):
    assert family.duplicates() == {}
    assert [each.speaker for each in family.enroll("robert", people.reads_on("bob")).matches] == ["bob"]
    third = family.enroll("bobby", people.says("bob"), people.says("bob", 1))
    assert {each.speaker for each in third.matches} == {"bob", "robert"}
    assert family.enroll("tenants", people.says("bob", 2), groups="acme").matches == []
    assert {"bob", "robert", "bobby"} <= family.duplicates().keys() <= {"bob", "robert", "bobby", "tenants"}


def test_quality_tells_an_enrolment_that_will_work_from_one_that_will_not(family, people):
    voice = people.enrols("stranger")
    poor = family.enroll("new", by_phone(in_noise(excerpt(voice, 0, 9), 3)))
    assert (poor.quality.grade, "quieter" in poor.quality.advice) == ("poor", True)
    good = family.enroll("new", voice, replace=True).quality
    assert (good.grade, good.advice, good.score > good.threshold) == ("good", None, True)
    assert family.speakers()[-1].quality == "good"


def test_a_copy_is_not_more_speech(family, people):
    piece = excerpt(people.enrols("stranger"), 1, 4.013)
    looped = family.enroll("new", joined(*[piece] * 10))
    assert (looped.total_s < 3.6, "copies" in looped.warnings[-1]) == (True, True)
    for copy in (piece, by_phone(piece), joined(0.31, piece)):
        assert family.enroll("new", copy).total_s == looped.total_s
    again = family.enroll("bob", people.enrolment("bob"))
    assert (again.speech_s, [each for each in again.warnings if "another person" in each]) == (0, [])


def test_short_pieces_add_up_and_nobody_is_named_or_accepted_meanwhile(family, people):
    voice, call = people.enrols("stranger"), people.reads_on("stranger")
    first = family.enroll("new", excerpt(voice, 0, 2.5))
    assert (first.state, 0 < first.progress < 1, first.quality) == ("enrolling", True, None)
    assert (family.speakers()[-1].state, family.speakers()[-1].progress) == ("enrolling", first.progress)
    verification = family.verify("new", call)
    assert (verification.decision, verification.reason) == ("not_enrolled", "enrolling")
    assert "new" not in repr(family.identify(call, all_scores=True))
    assert refusal(family, "new", people.says("cat")) == "different_voice"
    for at in range(1, 8):
        last = family.enroll("new", excerpt(voice, 2.5 * at, 2.5 * at + 2.5))
    assert (last.state, len(family.clips("new")), family.identify(call).speaker) == ("enrolled", 8, "new")
