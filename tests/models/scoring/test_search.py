"""A bank that is too large to score in full, of synthetic voiceprints."""

import numpy as np
import pytest

from speakerd.config.messages import Claim
from speakerd.models.recognisers.adapted import recogniser
from speakerd.models.recognisers.adapted.supervector import unit
from speakerd.models.scoring.gallery import Gallery
from speakerd.models.scoring.scorer import _SHORTLIST, Scorer
from speakerd.models.streaming.files import recognise
from support.speech import by_phone, scorer_for, synthetic

OTHERS = 1200


def test_the_search_finds_the_speakers_and_scores_that_the_whole_bank_gives(bank, monkeypatch):
    monkeypatch.setattr(recogniser, "_SKETCH_KEEPS", 800)  # so that this bank is large enough to need it
    small, random = scorer_for(bank), np.random.default_rng(0)
    space, enrolled = small.recogniser.narrow, small.gallery.voiceprints
    # Each is a blend of three of the model's cohort, with a trace of an enrolled voice to make it a rival.
    cohort = unit(space._clips[random.integers(len(space._clips), size=(OTHERS, 3))].sum(1, np.float32))
    rivals = unit(enrolled["narrow"]["vector"].astype(np.float32))[np.arange(OTHERS) % 3]
    others = enrolled[np.arange(OTHERS) % 3]
    others["narrow"] = [space.voiceprint(each) for each in cohort + np.float32(0.1) * rivals]
    names = [f"other-{at}" for at in range(OTHERS)] + small.gallery.speakers
    large = Scorer(small.model, Gallery(names, np.concatenate([others, enrolled])), small.settings)

    calls = [by_phone(synthetic(voice)) for voice in small.gallery.speakers]
    searched, whole = (
        recognise(calls, large, claim=Claim("other-7"), every_claim=each) for each in (False, True)
    )

    assert [each.naming.candidate for each in searched] == small.gallery.speakers
    for short, full in zip(searched, whole, strict=True):
        assert short.naming.speaker == full.naming.speaker
        assert len(short.whole.candidates.speakers) <= _SHORTLIST + 1 < len(full.whole.candidates.speakers)
        assert (short.naming.score, short.verification.score) == pytest.approx(
            (full.naming.score, full.verification.score), abs=2e-3
        )
