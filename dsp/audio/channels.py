"""One voice from audio with several channels, which are never mixed."""

import numpy as np

from ...config.errors import SpeakerdError
from ..types import FRAMES_PER_SECOND, NARROW_RATE, Floats, frame_samples

_AUDIBLE = 0.03  # of the liveliest channel


class ChannelChooser:
    """Takes a recording piece by piece. Without a `channel` (from 1) it follows the liveliest one."""

    def __init__(self, channel: int | None) -> None:
        if channel is not None and channel < 1:
            raise SpeakerdError(f"channels are numbered from 1, so there is no channel {channel}")
        self._given, self._chosen = channel, 0
        self._moments = np.zeros((0, 0))  # sums of [1, envelopes] [1, envelopes]ᵀ

    def choose(self, channels: Floats, rate: int) -> Floats:
        """[channels, samples] to [samples]."""
        if not -1e10 < channels.min(initial=0) <= channels.max(initial=0) < 1e10:
            raise SpeakerdError("it holds samples that are not finite or are absurdly large")
        if len(channels) == 1 or not channels.size:
            return np.asarray(channels[0])
        if self._given is None:
            self._follow(channels, rate)
        elif self._given > len(channels):
            raise SpeakerdError(f"it has {len(channels)} channels, so no channel {self._given}")
        return np.asarray(channels[self._given - 1 if self._given else self._chosen])

    def _follow(self, channels: Floats, rate: int) -> None:
        if len(self._moments) != 1 + len(channels):
            self._moments, self._chosen = np.zeros((1 + len(channels),) * 2), 0
        hop = min(frame_samples(rate), channels.shape[1])
        hops = channels[:, : channels.shape[1] // hop * hop].reshape(len(channels), -1, hop)
        envelopes = hops[..., :: rate // NARROW_RATE].std(2)  # so few samples tell the level as well
        rows = np.vstack([np.ones(envelopes.shape[1]), envelopes])
        self._moments += rows @ rows.T
        frames = self._moments[0, 0]
        means = self._moments[0, 1:] / frames
        covariance = self._moments[1:, 1:] / frames - np.outer(means, means)
        spreads = np.sqrt(covariance.diagonal().clip(1e-30))
        if spreads.max() > 2 * spreads[self._chosen]:
            self._chosen = int(spreads.argmax())
        # Steady hiss is not a second voice, and an inverted copy has the same envelope.
        is_lively = (spreads > _AUDIBLE * spreads.max()) & (spreads > 0.3 * means)
        differs = covariance[self._chosen] < 0.5 * spreads * spreads[self._chosen]
        if frames >= FRAMES_PER_SECOND / 2 and (is_lively & differs).any():
            raise SpeakerdError("its channels hold different sounds; choose one with --channel or `channel`")
