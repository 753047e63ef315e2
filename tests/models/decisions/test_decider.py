"""The decision logic on scripted scores, so that it needs no speech."""

import numpy as np
import pytest

from speakerd.config.messages import Claim
from speakerd.config.settings import Settings
from speakerd.models.decisions.decider import Decider
from speakerd.models.decisions.outbox import Outbox
from speakerd.models.scoring.calibration import Scores
from speakerd.models.scoring.gallery import Candidates
from speakerd.models.scoring.queries import ScoredSpeech
from support.speech import Heard

ENROLLED = ["ann", "bob"]
VOICES = [*ENROLLED, "stranger"]


class Call:
    """A segment scores by the share of it that each voice spoke, and voices are told apart without error."""

    def __init__(self, *, gives_names=True, strength=10, **settings):
        self.heard, self._strength, self._spoken, self._position = Heard(), strength, [], 0
        outbox, candidates = (
            Outbox(("feed", "call"), "model", self.heard.append),
            Candidates(ENROLLED, np.arange(2), np.arange(2)),
        )
        self.decider = Decider(outbox, candidates, Settings(**settings), gives_names=gives_names)

    def _shares(self, segment):
        return np.bincount(self._spoken[segment.start : segment.stop], minlength=3) / segment.frames

    def _answer(self, query):
        answer = {}
        for segment in query.scored:
            llrs = np.float32(
                (self._strength + 6) * self._shares(segment)[: len(query.candidates.speakers)] - 6
            )
            quality = [segment.frames, 0, 0, 4 * segment.frames]
            answer[segment] = ScoredSpeech(
                quality, query.candidates, Scores(llrs, llrs / 2 + 1, np.full(2, 2.0))
            )
        if query.compared:
            settled, recent = query.compared
            answer[recent].same_voice_llr = 12 * self._shares(settled) @ self._shares(recent) - 6
        return answer

    def say(self, voice, seconds, *, ends_turn=True):
        for left in range(round(2 * seconds))[::-1]:
            self._spoken += [VOICES.index(voice)] * 25
            self._position += 25
            self.decider.pass_time(self._position)
            self.decider.add_speech(25, self._position - 25, self._position)
            if self.decider.is_due(is_forced=(is_last := ends_turn and not left)):
                self.decider.decide(self._answer(self.decider.query(lambda _: [])), ends_turn=is_last)
        return self

    def wait(self, seconds):
        self._position += 50 * seconds
        self.decider.pass_time(self._position)
        return self

    def claim(self, speaker, rate=None):
        self.decider.verifier.set_claim(Claim(speaker, None, rate))
        self.decider.answer_claim(self._answer(self.decider.query(lambda _: [], for_claim=True)))
        return self

    @property
    def verdicts(self):
        return [(each.decision, each.reason) for each in self.heard.verifications]


def test_the_owner_is_named_and_accepted_after_a_second_and_told_once():
    call = Call().claim("ann").say("ann", 10)
    assert call.verdicts == [("not_enough_speech", None), ("accept", None)]
    assert (call.heard.verifications[-1].speech_s, call.heard.names) == (1, ["ann", "ann"])


@pytest.mark.parametrize("voice", ["bob", "stranger"])
def test_anyone_else_is_rejected(voice):
    call = Call().claim("ann").say(voice, 5)
    assert (call.verdicts[-1], call.heard.turns[0].speaker) == (
        ("reject", None),
        "bob" if voice == "bob" else None,
    )


def test_a_stricter_rate_abstains_on_the_same_scores():
    calls = [Call(strength=5, false_accept_rate=rate).claim("ann").say("ann", 3) for rate in (0.01, 1e-4)]
    assert [each.verdicts[-1][0] for each in calls] == ["accept", "inconclusive"]


@pytest.mark.parametrize("pauses", [False, True])
def test_a_takeover_withdraws_the_accept_before_the_new_voice_is_judged(pauses):
    call = Call().claim("ann").say("ann", 5, ends_turn=pauses).say("bob", 4)
    assert call.verdicts[1:] == [("accept", None), ("inconclusive", "speaker_changed"), ("reject", None)]
    assert [(each.speaker, each.start_s, each.end_s) for each in call.heard.turns] == [
        ("ann", 0, 5),
        ("bob", 5, 9),
    ]


def test_recent_speech_that_is_partly_anothers_withdraws_the_accept_too():
    call = Call().claim("ann").say("ann", 6, ends_turn=False).say("stranger", 3)
    assert call.verdicts[1:] == [("accept", None), ("inconclusive", "recent_speech_differs")]


def test_a_claim_is_answered_at_once_from_earlier_turns():
    call = Call().say("ann", 2).wait(5).say("ann", 2).claim("ann")
    assert (call.verdicts, call.heard.verifications[0].speech_s) == ([("accept", None)], 4)


def test_trying_other_claims_first_raises_the_threshold():
    call = Call().say("ann", 3).claim("ann").claim("bob").claim("ann")
    first, *_, last = call.heard.verifications
    assert last.threshold > first.threshold + 1
    assert ("inconclusive", "claim_replaced") in call.verdicts


@pytest.mark.parametrize(
    ("silence_s", "verdict"), [(119, ("accept", None)), (121, ("inconclusive", "voice_expired"))]
)
def test_a_voice_lasts_two_minutes(silence_s, verdict):
    assert Call().claim("ann").say("ann", 4).wait(silence_s).verdicts[-1] == verdict


def test_words_too_short_to_test_keep_no_voice_alive():
    call = Call().claim("ann").say("ann", 4).wait(100).say("stranger", 0.5).wait(30)
    assert call.verdicts[-1] == ("inconclusive", "voice_expired")


def test_a_feed_that_only_verifies_gives_no_name():
    call = Call(gives_names=False).claim("ann").say("ann", 4, ends_turn=False).say("bob", 4)
    call.decider.finish()
    assert call.heard == call.heard.verifications != []


def test_a_speaker_who_leaves_the_bank_loses_the_accept():
    call = Call().claim("bob").say("bob", 3)
    assert call.decider.change_candidates(Candidates(["ann"], np.arange(1), np.arange(1)), set())
    assert call.claim("bob").verdicts[-1] == ("not_enrolled", "forgotten")


def test_a_claim_may_ask_for_a_stricter_rate_and_never_a_looser_one():
    call = Call(strength=5).say("ann", 3).claim("ann").claim("ann", 0.2).claim("ann", 1e-4)
    usual, looser, stricter = call.heard.verifications
    assert (usual.decision, stricter.decision, looser.threshold <= usual.threshold) == (
        "accept",
        "inconclusive",
        True,
    )
    assert stricter.threshold == pytest.approx(usual.threshold + 4, abs=0.01)
    assert (
        Call(strength=5).say("ann", 3).claim("ann", 0.2).heard.verifications[0].threshold == usual.threshold
    )


@pytest.mark.parametrize("gives_names", [True, False])
def test_an_abstention_says_why(gives_names):
    heard = Call(strength=1, gives_names=gives_names).claim("ann").say("ann", 3).heard
    for each in (heard.verifications[-1], *heard.turns):
        assert (each.reason, each.threshold > each.score) == ("below_threshold", True)
        assert each.candidate == ("ann" if gives_names else None)


def test_no_later_message_names_someone_who_has_left_the_bank():
    call = Call().claim("ann").say("bob", 0.5, ends_turn=False).say("ann", 0.5, ends_turn=False)
    call.say("bob", 0.5)
    assert call.claim("ann").heard.verifications[-1].candidate == "bob"
    call.heard.clear()
    call.decider.change_candidates(Candidates(["ann"], np.arange(1), np.arange(1)), set())
    call.decider.finish()
    assert (call.heard.verifications[-1].final, "bob" in repr(call.heard)) == (True, False)
