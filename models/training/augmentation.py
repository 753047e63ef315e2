"""Data augmentation with random channels: a room, a noise, a microphone and perhaps a telephone line."""

from collections.abc import Sequence

import numpy as np

from ...dsp import degrade
from ...dsp.audio.files import Recording
from ...dsp.degrade import Random, at_speed
from ...dsp.types import NARROW_RATE, WIDE_RATE, Floats
from . import processing, sounds
from .corpus import Corpus

SPEEDS = (1, 0.93, 1.07, 0.86, 1.15)  # each makes another voice

_NOISE_SAMPLES = 10 * WIDE_RATE
_GSM_SHARE = 0.15


class Augmenter:
    def __init__(self, corpus: Corpus, random: Random, variety: int = 100) -> None:
        """Prepare `variety` noises of each kind."""
        self._corpus = corpus
        makers = (self.recorded, self.recorded, self._babble, sounds.music, sounds.rumble, sounds.clatter)
        self.noises = [make(_NOISE_SAMPLES, random) for make in makers for _ in range(variety)]

    def recorded(self, length: int, random: Random) -> Floats:
        noise = self._corpus.noises[random.integers(len(self._corpus.noises))]
        return at_speed(degrade.looped(noise, 2 * length, random), 2 ** random.uniform(-0.5, 0.5))[:length]

    def _babble(self, length: int, random: Random) -> Floats:
        voices = [self._corpus.speakers[at][0] for at in random.integers(len(self._corpus.speakers), size=20)]
        crowd = sum(
            degrade.looped(voice, length, random) / voice.std() for voice in voices[: random.integers(8, 21)]
        )
        return self.reverberate(np.asarray(crowd), random)

    def noise(self, length: int, random: Random) -> Floats:
        if random.random() < 0.25:
            return degrade.white_noise(length, random)
        noise = degrade.colour(self.noises[random.integers(len(self.noises))], WIDE_RATE, random, 3)
        return degrade.looped(noise, length, random)

    def reverberate(self, samples: Floats, random: Random) -> Floats:
        if random.random() < 0.5:
            return degrade.convolve(samples, degrade.synthetic_room(WIDE_RATE, random))
        return degrade.convolve(samples, self._corpus.rooms[random.integers(len(self._corpus.rooms))])

    def hear(self, samples: Floats, random: Random, *, by_phone: bool) -> tuple[Floats, int]:
        """16 kHz audio through a random channel, and its rate after that."""
        if random.random() < (0.2 if by_phone else 0.5):
            samples = self.reverberate(samples, random)
        if random.random() < 0.7:
            snr_db = random.uniform(2, 18) if by_phone else random.uniform(6, 30)
            samples = degrade.add_noise(samples, WIDE_RATE, self.noise(len(samples), random), snr_db)
        return self.transmit(samples, random, by_phone=by_phone)

    def share(self, clips: Sequence[Floats], random: Random, *, by_phone: bool) -> list[Recording]:
        """16 kHz clips, all through one random channel. Unlike `hear`, it may add hum and processing."""
        samples = np.concatenate([clip / (clip.std() + 1e-9) for clip in clips])
        if random.random() < (0.25 if by_phone else 0.5):
            samples = self.reverberate(samples, random)
        if random.random() < 0.5:
            snr_db = random.uniform(2, 25) if by_phone else random.uniform(6, 30)
            samples = degrade.add_noise(samples, WIDE_RATE, self.noise(len(samples), random), snr_db)
        if random.random() < 0.15:
            hum = degrade.colour(sounds.hum(_NOISE_SAMPLES, random), WIDE_RATE, random, 10)
            samples = degrade.add_noise(
                samples, WIDE_RATE, np.resize(hum, len(samples)), random.uniform(5, 30)
            )
        if random.random() < 0.3:
            samples = degrade.colour(samples, WIDE_RATE, random, random.uniform(6, 14))
        # The enhancer never meets these: it gains little against them, and loses on plain speech.
        if random.random() < 0.45:
            samples = processing.PROCESSES[random.integers(len(processing.PROCESSES))](samples, random)
        samples, rate = self.transmit(samples, random, by_phone=by_phone)
        if (draw := random.random()) < 0.05:
            samples = processing.through_mp3(samples, rate, random.uniform(0.85, 0.97))
        elif draw < 0.12:
            samples = processing.through_opus(samples, rate, int(rate * random.uniform(0.75, 1.1)))
        ends = np.cumsum([len(clip) for clip in clips[:-1]], dtype=np.intp) * rate // WIDE_RATE
        return [Recording(part, rate) for part in np.split(samples, ends)]

    def transmit(self, samples: Floats, random: Random, *, by_phone: bool) -> tuple[Floats, int]:
        samples = degrade.colour(samples, WIDE_RATE, random, random.uniform(0, 4 if by_phone else 6))
        if not by_phone:
            return samples, WIDE_RATE
        low_hz = random.uniform(120, 380)
        high_hz = random.uniform(3200, 3900)
        peak = 10 ** random.uniform(-1.3, 0)
        line = degrade.telephone(samples, WIDE_RATE, low_hz, high_hz, peak)
        return processing.through_gsm(line) if random.random() < _GSM_SHARE else line, NARROW_RATE
