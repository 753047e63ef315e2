"""Decides which of the offered speech may go into a speaker's voiceprint. Nothing here is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ....config.errors import RefusedError
from ....dsp.types import FRAMES_PER_SECOND, Mask
from ...decisions.watchlist import closest_listed
from ...recognisers.interface import Voiceprints
from ...recognisers.quality import QUALITY
from .examiner import Examiner
from .preparation import Prepared
from .repeats import new_frames
from .voices import Windows

_LESSER_SHARE = 0.3  # of the speech. If other voices say more, it is not clear whose enrolment this is
_LEAST_NEW_S = 0.6  # a copy's seams leave about this much that looks new
# Recordings that are no more alike than this LLR, as parts of one call, are verified against each other.
_SUSPECT_LLR = 3.0
# The LLR that an addition needs, from the GMM alone and with the network. Chosen on the dev speakers.
_SAME_SPEAKER_LLR = {False: 1.5, True: 0.5}
# The GMM alone often doubts the oddest of many short commands, which can do a voiceprint little harm.
_SHORT_S, _SHORT_ALLOWANCE = 5, 3.5

_OVERRULE = "if it is one person after all, force the enrolment"


def _two_people() -> RefusedError:
    return RefusedError(
        f"the recordings seem to hold two people; record the speaker alone, or {_OVERRULE}",
        cause="several_voices",
    )


def _seconds(speech: Sequence[Prepared]) -> float:
    return sum(each.speech_s for each in speech)


@dataclass
class Screening:
    """Its methods narrow `speech` down, or raise."""

    speaker: str
    speech: list[Prepared]
    examiner: Examiner
    warnings: list[str] = field(default_factory=list)

    def _keep(self, kept: Sequence[Prepared | None], warning: str) -> None:
        before, self.speech = _seconds(self.speech), [each for each in kept if each]
        if (lost_s := before - _seconds(self.speech)) >= 1 or (before and not self.speech):
            self.warnings.append(warning.format(f"{lost_s:.1f} s"))

    def drop_copies(self, earlier: Sequence[Prepared]) -> None:
        masks = new_frames([(each.frames, each.is_speech) for each in (*earlier, *self.speech)], len(earlier))
        kept = []
        for each, is_new in zip(self.speech, masks, strict=True):
            is_worth_keeping = (is_new & each.is_speech).sum() > _LEAST_NEW_S * FRAMES_PER_SECOND
            kept.append(each.part(is_new, self.examiner.model) if is_worth_keeping or is_new.all() else None)
        self._keep(kept, "{} of the speech copies earlier speech, and was left out")

    def keep_dominant_voice(self) -> None:
        """Within each recording, and then across them."""
        allowed_s, others_s, kept = _LESSER_SHARE * _seconds(self.speech), 0.0, []
        for each in self.speech:
            is_dominant, other_s = self._dominant_frames(each)
            others_s += other_s
            kept.append(each.part(is_dominant, self.examiner.model))
        remaining = [each for each in kept if each]
        while others_s <= allowed_s and (lesser := self._lesser_recordings(remaining)):
            others_s += _seconds(lesser)
            remaining = [each for each in remaining if each not in lesser]
        if others_s > allowed_s or (self.speech and not remaining):
            raise _two_people()
        self._keep(remaining, "another person seems to speak too, so {} of the speech was left out")

    def _dominant_frames(self, speech: Prepared) -> tuple[Mask, float]:
        """Also gives the seconds that other voices speak. With no clear majority, that is all of them."""
        windows = Windows(speech, self.examiner.model)
        is_other = np.zeros(len(windows.usable), bool)
        is_kept = ~is_other
        while (lesser := windows.lesser_voice(is_kept)) is not None:
            is_other |= lesser
            # A change of speaker falls inside a window, so the neighbours go too.
            is_kept = np.convolve(is_other, np.ones(5), "same") == 0
            if is_other.mean() > _LESSER_SHARE or is_kept.mean() < _LESSER_SHARE:
                return np.zeros_like(speech.is_speech), speech.speech_s
        if not is_other.any():
            return np.ones_like(speech.is_speech), 0
        return windows.frames_without(~is_kept), float(is_other.mean()) * speech.speech_s

    def _lesser_recordings(self, speech: Sequence[Prepared]) -> list[Prepared]:
        """Those that are another person's than the rest. The two likeliest divisions are tried."""
        if (count := len(speech)) < 2:
            return []
        model, rows = self.examiner.model, np.array([each.statistics.sum(0) for each in speech])
        alike = model.recogniser.probe(rows).similarity_matrix()
        np.fill_diagonal(alike, np.nan)
        means = np.nanmean(alike, 1)
        leaning = np.linalg.eigh(np.nan_to_num(alike - means[:, None] - means + means.mean()))[1][:, -1]
        divisions = [*np.eye(count, dtype=bool), *(leaning <= each for each in np.sort(leaning)[1:-2])]
        sides = np.array([rows[mask].sum(0) for each in divisions for mask in (each, ~each)])
        # The calibration expects the longer side first.
        order = np.arange(len(sides)).reshape(-1, 2)
        order = np.take_along_axis(order, (-sides[order, 0]).argsort(1), 1)
        llrs = model.same_voice(model.recogniser.probe(sides), sides[:, :QUALITY], order)
        for at in llrs.argsort()[: min(count - 1, 2)].tolist():
            if llrs[at] < _SUSPECT_LLR or model.embedder:
                parts = (
                    [each for each, is_in in zip(speech, divisions[at], strict=True) if is_in == side]
                    for side in (0, 1)
                )
                lesser, greater = sorted(parts, key=_seconds)
                allowance = _SHORT_ALLOWANCE * (_seconds(lesser) < _SHORT_S and not model.embedder)
                if not self._is_same(lesser, self.examiner.quick_voiceprint(greater), allowance):
                    return lesser
        return []

    def _is_same(self, speech: Sequence[Prepared], voiceprint: Voiceprints, allowance: float = 0) -> bool:
        scored = self.examiner.score(speech, self.speaker, voiceprint)
        return bool(
            scored.scores.llr[0] + allowance >= _SAME_SPEAKER_LLR[self.examiner.model.embedder is not None]
        )

    def check_is_speaker(self, earlier: Sequence[Prepared]) -> None:
        """The speech must verify as the speaker whom the bank holds already."""
        if not (self.speech and earlier):
            return
        voiceprint = self.examiner.voiceprint(self.speaker)
        if voiceprint is None:
            voiceprint = self.examiner.quick_voiceprint(earlier)
        if not self._is_same(self.speech, voiceprint):
            raise RefusedError(
                f"this does not sound like the stored speech; replace that to start over, or {_OVERRULE}",
                cause="different_voice",
            )

    def check_not_listed(self, watchlist: str) -> None:
        scored = (
            self.examiner.score_against(self.speech, watchlist, without=self.speaker) if self.speech else None
        )
        size = len(scored.candidates.speakers) if scored else 0
        if (
            closest := closest_listed(scored, size, self.examiner.settings.false_alarm_rate)
        ) and closest.shortfall <= 0:
            raise RefusedError(
                f"this voice matches {closest.speaker!r} on the watchlist {watchlist!r}; "
                "if it is someone else after all, force the enrolment",
                cause="watchlist",
            )
