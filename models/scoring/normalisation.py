"""How much higher impostors score at this site than in the calibration: the impostor shift.

People who share a room, a line, an accent or their words score higher against each other. So the same
speech's scores against the *other* enrolled speakers show what an impostor would get, as in T-norm. With
few others, the shift leans on a prior, which is made from the cues in the enrolment and the speech.

Everything here is in decades of false-accept rate. `speakerd train` fits the parameters.
"""

from typing import NamedTuple

import numpy as np

from ...dsp.types import Floats, Mask

# Over these ranges of the prior and of the channel cue, a speaker comes to count as exposed, and as sharing
# the speech's channel. Chosen by hand, on banks that mix a room with clean recordings.
_EXPOSED, _SAME_CHANNEL = (2.0, 4.0), (0.5, 0.9)
_WIDE_PRIOR = 4.0  # from here, a site spreads scores so wide that the others' level understates their tail
_MAY_SHARE = (0.15, 0.4)  # likewise, the range of the channel cue over which that is possible
_MOST_EXPONENT = 25  # so that one score cannot swallow the others' in a sum


def ramp(values: Floats, start: float, full: float) -> Floats:
    return np.asarray(((values - start) / (full - start)).clip(0, 1))


class Normalisation(NamedTuple):
    alone: float  # added to the prior, for the sites that no cue shows
    half_trusted: float  # the number of other speakers who count as much as the prior
    gain: float  # the shift that the others show is this times their level, plus `offset`
    offset: float
    softness: float  # their level is a soft maximum, since only the high impostor scores matter
    floor: float  # no bank lowers the shift past this
    # Margins, which are added after the fit.
    kept: float = 0  # the share of a prior, beyond _WIDE_PRIOR, that stays whatever many others show
    halfway: float = 0  # the floor starts at `alone`, and has come halfway down with this many others
    unproven: float = 0  # where a channel may be shared, the floor starts higher by this share of the prior

    def _fewness(self, others: np.ndarray) -> np.ndarray:
        """From 1 with no others to 0 with many."""
        return np.asarray(self.halfway**2 / (self.halfway**2 + others**2 + 1e-9))

    def shift(
        self, excess: Floats, prior: Floats, channel: Floats, is_reference: Mask, echo: Floats | float = 0
    ) -> Floats:
        """`excess` is each score over the calibration's 1% threshold. It and `prior` are [rows, columns].

        So are `channel`, the cue for a shared channel, and `echo`, from 0 to 1, for long speech in an
        echoing room. Each column is judged by the reference columns other than itself.
        """
        powers = np.exp((excess / self.softness).clip(-_MOST_EXPONENT, _MOST_EXPONENT), dtype=float)
        expected = prior + self.alone
        kept = self.kept * np.maximum(prior - _WIDE_PRIOR, 0)

        def judged_by(members: np.ndarray) -> np.ndarray:
            others, total = (
                np.maximum(each.sum(-1, keepdims=True) - each, 1e-9) for each in (members, powers * members)
            )
            level = self.gain * self.softness * np.log(total / others) + self.offset
            # A few others are likelier to miss the high tail, so up to twice as much is kept.
            shown = np.maximum(level, self.floor - 1) + kept * (1 + self._fewness(others))
            return np.asarray((self.half_trusted * expected + others * shown) / (self.half_trusted + others))

        # Those who enrolled elsewhere say nothing about a room, so the exposed are judged apart too.
        shift = by_all = judged_by(is_reference.astype(float))
        for values, limits in ((prior, _EXPOSED), (channel, _SAME_CHANNEL)):
            if (belongs := ramp(values, *limits).astype(float)).any():
                shift = np.maximum(shift, by_all + belongs * (judged_by(belongs * is_reference) - by_all))
        # A few unlike housemates do not show that no visitor will sound like this speaker. For someone who
        # may share a channel with the speech, only the others who may share it count.
        shares = ramp(channel, *_MAY_SHARE)
        peers = is_reference.sum() - is_reference
        peers = peers + shares * ((shares @ is_reference)[:, None] - shares * is_reference - peers)
        unproven = self.unproven * (shares + echo / 2) * np.minimum(prior, _WIDE_PRIOR)
        least = self.floor + (self.alone + unproven - self.floor) * self._fewness(peers)
        return np.asarray(np.maximum(shift, np.minimum(least, expected)), np.float32)
