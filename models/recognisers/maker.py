"""Makes a whole voiceprint: the recogniser's own part, the enrolment's exposure, and any embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...dsp.audio.files import Recording
from ...dsp.types import Floats
from .channel_meter import ChannelMeter
from .exposure import SIGNS, measure_exposure
from .interface import Recogniser, Voiceprints
from .neural import Embedder
from .quality import is_wide


@dataclass(frozen=True)
class VoiceprintMaker:
    id: str  # changes with anything that changes a voiceprint
    recogniser: Recogniser
    channel_meter: ChannelMeter
    embedder: Embedder | None

    @cached_property
    def voiceprint(self) -> np.dtype:
        """The recogniser's fields, and two more that each have a part for the narrow and the wide band."""
        dimensions = self.embedder.dimensions if self.embedder else 0
        more = [("exposure", "<f4", (2, SIGNS)), ("embeddings", "<f4", (2, dimensions))]
        return np.dtype([*self.recogniser.voiceprint.descr, *more])

    def enrol(self, clips: Sequence[Recording], exposure: Floats | None = None) -> Voiceprints:
        """`exposure` is for speech whose exposure is known already."""
        own, voiceprint = self.recogniser.enrol(clips), np.zeros((), self.voiceprint)
        for name in own.dtype.names or ():
            voiceprint[name] = own[name]
        if exposure is None:
            exposure = measure_exposure(clips, own, self.recogniser, self.channel_meter)
        voiceprint["exposure"] = exposure
        if self.embedder:
            voiceprint["embeddings"] = self.embedder.enrol(
                clips, self.recogniser.gate, is_wide=bool(is_wide(own["quality"]))
            )
        return voiceprint
