"""What becomes of a request's transcript, given who spoke it."""

from collections.abc import Sequence

from ...config.messages import Identification

# A request is dropped only if every turn has this much speech, and scores this far under its threshold.
# The margin was chosen on the simulated home, where the household's own commands seldom fall so low.
_LEAST_SPEECH_S, _STRANGER_MARGIN = 1.0, 5.0
_NO_BRACKETS = str.maketrans("[]", "()")


def speaker_of(turns: Sequence[Identification]) -> str | None:
    """One request in two voices is neither's."""
    speakers = {each.speaker for each in turns}
    return speakers.pop() if len(speakers) == 1 else None


def is_strangers(turns: Sequence[Identification]) -> bool:
    """Being unknown is not enough, since the household's own short commands often are."""
    return bool(turns) and all(
        each.reason == "below_threshold"
        and each.speech_s >= _LEAST_SPEECH_S
        and (each.threshold or 0) - (each.score or 0) > _STRANGER_MARGIN
        for each in turns
    )


def tagged(text: str, turns: Sequence[Identification]) -> str:
    """Only the tag has square brackets, so that nothing that is said can pass for one."""
    name = (speaker_of(turns) or "unknown").translate(_NO_BRACKETS)
    return f"{text.strip().translate(_NO_BRACKETS)} [speaker: {name}]" if text.strip() else text
