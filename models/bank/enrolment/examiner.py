"""Scores enrolment speech as a call would be scored, among the other speakers of the bank."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ....config.settings import FeedRules, Settings
from ....dsp.clips import cut_speech
from ....dsp.types import FRAMES_PER_SECOND, Floats
from ...recognisers.interface import Voiceprints
from ...recognisers.quality import FRAMES, is_wide
from ...scoring.gallery import ALL_FEEDS, Candidates, Gallery
from ...scoring.model import Model
from ...scoring.queries import Embedding, ScoredSpeech, stacked, whole_query
from ...scoring.scorer import Scorer
from .preparation import Prepared

_MOST_EMBEDDED_S = 12  # as in a call


def _heard(speech: Sequence[Prepared], scorer: Scorer) -> Floats:
    """Anew, since some recognisers' statistics depend on who is loaded."""
    recogniser = scorer.recogniser
    chunks = (cut_speech(each.frames[each.is_speech], recogniser.gate) for each in speech)
    return np.asarray(stacked([[recogniser.statistics(each).sum(0) for each in chunks]])[0])


class Examiner:
    """Nobody outside `group` has any effect on what it finds."""

    def __init__(self, model: Model, gallery: Gallery, settings: Settings, group: str | None) -> None:
        self.model, self.gallery, self.settings = model, gallery, settings.model_copy(update={"feed": {}})
        self._everyone = gallery.candidates(FeedRules(group=group), ALL_FEEDS)
        self.size = len(self._everyone.speakers)

    def voiceprint(self, speaker: str) -> Voiceprints | None:
        at = self._everyone.index.get(speaker)
        return None if at is None else self.gallery.voiceprints[self._everyone.columns[at], ...].copy()

    def _embedding(self, speech: Sequence[Prepared]) -> Embedding | None:
        if not (embedder := self.model.embedder):
            return None
        share = min(_MOST_EMBEDDED_S / sum(each.speech_s for each in speech), 1)
        # The same share of each recording, taken from all along it.
        pieces = [
            each.audio(each.is_speech & (each.chunk_of_frame % 8 < max(round(8 * share), 1)))
            for each in speech
        ]
        vector = embedder.embed(pieces)
        return Embedding(vector, frames) if (frames := float(np.linalg.norm(vector))) else None

    def score(self, speech: Sequence[Prepared], speaker: str, voiceprint: Voiceprints) -> ScoredSpeech:
        """Against this voiceprint alone, as if it were the speaker's."""
        others = self._everyone.without(speaker)
        rows = np.concatenate([voiceprint[None], self.gallery.voiceprints[others.reference]])
        scorer = Scorer(self.model, Gallery([speaker], rows), self.settings)
        alone = Candidates([speaker], np.arange(1), np.arange(len(rows)), others.site)
        return scorer.score([whole_query(_heard(speech, scorer), alone, self._embedding(speech))])[0]

    def score_others(self, speech: Sequence[Prepared], speaker: str, scorer: Scorer) -> ScoredSpeech | None:
        """Against everyone else. `scorer` has the gallery loaded, in which the speaker has a voiceprint."""
        others, voiceprint = self._everyone.without(speaker), self.voiceprint(speaker)
        if voiceprint is None or not others.speakers:
            return None
        statistics = _heard(speech, scorer)
        vector = voiceprint["embeddings"][int(is_wide(statistics))]
        frames = min(statistics[FRAMES], _MOST_EMBEDDED_S * FRAMES_PER_SECOND)
        return scorer.score(
            [whole_query(statistics, others, Embedding(vector, frames) if vector.any() else None)]
        )[0]

    def score_against(self, speech: Sequence[Prepared], group: str, *, without: str) -> ScoredSpeech | None:
        """Against all of another group but one speaker. None if that leaves nobody."""
        members = self.gallery.candidates(FeedRules(group=group), ALL_FEEDS).without(without)
        if not members.speakers:
            return None
        scorer = Scorer(
            self.model, Gallery(members.speakers, self.gallery.voiceprints[members.columns]), self.settings
        )
        query = whole_query(
            _heard(speech, scorer), scorer.candidates(ALL_FEEDS), self._embedding(speech), wants_everyone=True
        )
        return scorer.score([query])[0]

    def quick_voiceprint(self, speech: Sequence[Prepared], like: Voiceprints | None = None) -> Voiceprints:
        """From at most 20 s. `like` is the speaker's full voiceprint, whose exposure saves measuring it."""
        before = accumulate((each.speech_s for each in speech), initial=0.0)
        recordings = [
            each.audio(each.is_speech.cumsum() <= (20 - start) * FRAMES_PER_SECOND)
            for each, start in zip(speech, before, strict=False)
            if start < 19
        ]
        return self.model.enrol(recordings, None if like is None else like["exposure"])
