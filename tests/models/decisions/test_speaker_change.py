import pytest

from speakerd.models.decisions.outbox import Span
from speakerd.models.decisions.speaker_change import Finding, VoiceTracker

SAME, UNSURE, DIFFERENT = 5.0, 0.0, -8.0


def speak(tracker, frames, silence=0):
    start = tracker.turn_span.end + silence
    tracker.add(frames, start, start + frames)


@pytest.fixture
def tracker():
    """With two seconds of one voice settled."""
    tracker = VoiceTracker()
    speak(tracker, 100)
    assert tracker.update(None).is_settled
    return tracker


def test_nothing_is_compared_until_both_sides_are_long_enough():
    tracker, comparable = VoiceTracker(), []
    for _ in range(6):
        speak(tracker, 25)
        comparable.append(tracker.can_compare)
        tracker.update(SAME if tracker.can_compare else None)
    assert comparable == [False, False, False, False, True, False]


def test_the_same_voice_is_settled(tracker):
    speak(tracker, 50)
    assert tracker.update(SAME) == Finding(is_settled=True, is_still_speaking=True)
    assert (tracker.settled, tracker.recent.frames) == ((0, 150), 0)


def test_another_voice_starts_over_from_its_own_first_speech(tracker):
    speak(tracker, 50, silence=20)
    assert tracker.update(DIFFERENT) == Finding(True, True, True, True)
    assert (tracker.voice, tracker.turn, tracker.voice_span) == ((100, 150), (100, 150), Span(50, 120, 170))


@pytest.mark.parametrize(("llr", "is_new_voice"), [(-1.0, True), (0.0, False)])
def test_a_doubt_waits_for_more_speech_but_not_for_ever(tracker, llr, is_new_voice):
    findings = []
    for _ in range(5):
        speak(tracker, 50)
        findings.append(tracker.update(llr))
    assert [each.is_settled for each in findings] == [False] * 4 + [True]
    assert [each.is_new_voice for each in findings] == [False] * 4 + [is_new_voice]


def test_speech_that_leans_towards_another_voice_does_not_keep_this_one_alive(tracker):
    speak(tracker, 50)
    assert not tracker.update(-1.0).is_still_speaking


def test_the_bank_can_split_a_turn_and_leave_the_voice(tracker):
    speak(tracker, 50)
    finding = tracker.update(UNSURE, is_displaced=True)
    assert (finding.is_new_turn, finding.is_new_voice, tracker.turn, tracker.voice) == (
        True,
        False,
        (100, 150),
        (0, 150),
    )


def test_a_turns_last_word_stays_with_that_turn_and_is_not_vouched_for(tracker):
    speak(tracker, 20)
    tracker.update(None, ends_turn=True)
    tracker.end_turn()
    assert tracker.voice_span == Span(120, 0, 100)
    speak(tracker, 50, silence=100)
    assert (tracker.settled, tracker.recent) == ((0, 120), (120, 170))


def test_short_turns_add_up_until_they_can_be_tested(tracker):
    tracker.end_turn()
    for _ in range(2):
        speak(tracker, 20, silence=100)
        assert not tracker.update(None, ends_turn=True).is_settled
        tracker.end_turn()
    speak(tracker, 20, silence=100)
    assert (tracker.can_compare, tracker.recent.frames) == (True, 60)


def test_a_forgotten_voice_leaves_nothing_to_compare_with(tracker):
    tracker.forget()
    speak(tracker, 60, silence=50)
    assert (tracker.can_compare, tracker.voice, tracker.voice_span.start) == (False, (100, 160), 150)
