import numpy as np

from speakerd.models.decisions.identification import Identifier
from speakerd.models.decisions.outbox import Outbox, Span
from speakerd.models.decisions.thresholds import name_rate, name_speaker
from speakerd.models.scoring.calibration import Scores
from speakerd.models.scoring.gallery import Candidates
from speakerd.models.scoring.queries import ScoredSpeech


def test_a_name_needs_more_in_a_larger_bank_and_a_lead_over_the_runner_up():
    def decide(llrs, far_decades, speakers):
        scores = Scores(np.array(llrs), np.array([far_decades, 0]), np.ones(2))
        speech = ScoredSpeech([100, 0, 0, 400], Candidates(["a", "b"], np.arange(2), np.arange(2)), scores)
        return name_speaker(speech, lambda _: name_rate(0.05, speakers, 100)).speaker

    assert [
        decide([8.0, 0], 3, 2),
        decide([8.0, 0], 3, 200),
        decide([8.0, 0], 5, 200),
        decide([8.0, 7.5], 5, 2),
    ] == ["a", None, "a", None]


def test_a_new_name_needs_a_wide_lead_over_the_one_just_given():
    def names(*turns, frames_apart=250):
        messages, candidates = [], Candidates(["ann", "bob"], np.arange(2), np.arange(2))
        identifier = Identifier(Outbox(("feed", "stream"), "model", messages.append), 0.05)
        for at, llrs in enumerate(np.array(turns, np.float32)):
            speech = ScoredSpeech([200, 0, 0, 600], candidates, Scores(llrs, llrs, np.ones(2)))
            identifier.hear(
                speech, None, Span(200, at * frames_apart, at * frames_apart + 200), 2, final=True
            )
        return [each.speaker for each in messages]

    assert names((9, 0), (3, 7), frames_apart=1000) == ["ann", "bob"]
    assert names((9, 0), (3, 7), (3, 7), (0, 7), (3, 7)) == ["ann", None, None, "bob", "bob"]


def test_sound_that_the_gate_doubts_gets_no_name_however_high_it_scores():
    def decide(mean_odds):
        scores = Scores(np.array([20.0]), np.array([9.0]), np.ones(1))
        speech = ScoredSpeech(
            [100, 0, 0, 100 * mean_odds], Candidates(["a"], np.arange(1), np.arange(1)), scores
        )
        return name_speaker(speech, lambda _: 0.05).decision

    assert [decide(3), decide(0)] == ["identified", "not_enough_speech"]
