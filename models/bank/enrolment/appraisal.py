"""What a stored enrolment is worth: whether it will be accepted, and who else has that voice."""

from collections.abc import Sequence

import numpy as np

from ....config.records import Grade, Match, Quality
from ....dsp.types import FRAMES_PER_SECOND, Mask
from ...decisions.attempts import Attempts
from ...decisions.thresholds import accept_thresholds
from ...scoring.scorer import Scorer
from ..clip import NOISY_DB, Clip, total_s
from .examiner import Examiner
from .preparation import Prepared

AMPLE_SPEECH_S = 15.0
_HELD_OUT_S, _HELD_OUT_SHARE = 6, 1 / 3
# Held-out speech shares the enrolment's recording, and so scores higher than a later call will. It must pass
# the threshold by these margins, in LLR, for `fair` and for `good`. Chosen on the dev speakers.
_FAIR_MARGIN, _GOOD_MARGIN = 2.0, 5.0
_CHANCE_MATCHES = 0.05  # the share of enrolments that may match someone by chance


def _last(speech: Sequence[Prepared], seconds: float) -> list[Mask]:
    """For each recording, the frames that hold the last of all their speech."""
    is_speech = np.concatenate([each.is_speech for each in speech])
    is_last = is_speech[::-1].cumsum()[::-1] <= seconds * FRAMES_PER_SECOND
    return np.split(is_last, np.cumsum([len(each.is_speech) for each in speech])[:-1])


def _advice(clips: Sequence[Clip], examiner: Examiner) -> str:
    noisy_s = total_s([each for each in clips if each.snr_db is not None and each.snr_db < NOISY_DB])
    if noisy_s > total_s(clips) / 2:
        return "enrol again in a quieter place, or nearer the microphone"
    if total_s(clips) < 2 * AMPLE_SPEECH_S:
        return "add more speech, in other words and best from another call or day"
    if not examiner.model.embedder:
        return "add speech from another call or day, or install the neural model"
    return "add speech from another call or day, in other words"


def measure_quality(
    speaker: str, clips: Sequence[Clip], speech: Sequence[Prepared], examiner: Examiner
) -> Quality | None:
    """`speech` is that of the clips. None for a speaker who has no voiceprint."""
    if (whole := examiner.voiceprint(speaker)) is None:
        return None
    masks = _last(speech, min(_HELD_OUT_S, _HELD_OUT_SHARE * total_s(clips)))
    held_out, rest = (
        [
            part
            for each, mask in zip(speech, masks, strict=True)
            if (part := each.part(mask == side, examiner.model))
        ]
        for side in (True, False)
    )
    if not (held_out and rest):
        return Quality("poor", 0, 0, _advice(clips, examiner))
    scored = examiner.score(held_out, speaker, examiner.quick_voiceprint(rest, whole))
    rate = examiner.settings.false_accept_rate
    threshold = float(
        accept_thresholds(scored.scores[0], scored.frames, rate * Attempts(rate).share(speaker, 0), False)
    )
    score = float(scored.scores.llr[0])
    grade: Grade = (
        "good"
        if score >= threshold + _GOOD_MARGIN
        else "fair"
        if score >= threshold + _FAIR_MARGIN
        else "poor"
    )
    return Quality(
        grade, round(score, 2), round(threshold, 2), None if grade == "good" else _advice(clips, examiner)
    )


def find_matches(speaker: str, speech: Sequence[Prepared], examiner: Examiner, scorer: Scorer) -> list[Match]:
    """The other speakers whom this one's speech would be taken for, the best first."""
    if not speech or not (scored := examiner.score_others(speech, speaker, scorer)) or not scored.is_scored:
        return []
    is_match = (scored.scores.far_decades > np.log10(max(examiner.size - 1, 1) / _CHANCE_MATCHES)) & (
        scored.scores.llr > 0
    )
    return [
        Match(scored.candidates.speakers[at], round(float(scored.scores.llr[at]), 2))
        for at in (-scored.scores.llr).argsort()
        if is_match[at]
    ]
