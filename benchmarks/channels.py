"""What the dev speakers are heard through, when they are measured."""

import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from speakerd.dsp import degrade
from speakerd.dsp.audio.files import Recording
from speakerd.dsp.types import NARROW_RATE, WIDE_RATE, Floats
from speakerd.models.parallel import in_parallel, untracked
from speakerd.models.training.corpus import read_audio
from speakerd.models.training.processing import through_gsm, through_opus

from .material import Material

_LOSS = 0.05

type Channel = Callable[[Floats, degrade.Random], Recording]


def by_phone(samples: Floats) -> Recording:
    return Recording(degrade.telephone(samples, WIDE_RATE), NARROW_RATE)


def by_gsm(samples: Floats, random: degrade.Random) -> Recording:
    """Lost packets become silence."""
    coded = through_gsm(by_phone(samples).samples)
    decoded = coded[: len(coded) // 160 * 160].reshape(-1, 160)
    return Recording((decoded * (random.random((len(decoded), 1)) > _LOSS)).ravel(), NARROW_RATE)


def by_opus(samples: Floats, random: degrade.Random) -> Recording:
    return Recording(through_opus(samples, WIDE_RATE, 16000, lambda: random.random() > _LOSS), WIDE_RATE)


def through_ffmpeg(rate: int, *steps: str) -> Channel:
    """Each step is one run's options. Training has gear of these kinds, but none of this code."""

    def hear(samples: Floats, _: degrade.Random) -> Recording:
        data, source = (samples * 0.9 / np.abs(samples).max()).tobytes(), f"-f f32le -ar {WIDE_RATE}"
        for step in (*steps[:-1], f"{steps[-1]} -f f32le"):
            command = f"ffmpeg -v error {source} -i - -ar {rate} {step} -".split()
            data, source = subprocess.run(command, input=data, capture_output=True, check=True).stdout, ""
        return Recording(np.frombuffer(data, np.float32), rate)

    return hear


@dataclass
class Conditions:
    """The corpus's own measuring noises, room and microphones."""

    material: Material

    @cached_property
    def assets(self) -> list[list[Floats]]:
        return [read_audio(self.material.corpus / "dev" / kind) for kind in ("noise", "rooms", "mics")]

    def __call__(self, samples: Floats, index: int) -> Recording:
        """Clean, phone, white noise at 10 dB, real noise at 5 dB and a room, in turn."""
        random = np.random.default_rng(index)
        noise, room, microphone = (each[random.integers(len(each))] for each in self.assets)
        noise = (
            degrade.white_noise(len(samples), random)
            if index % 5 == 2
            else degrade.looped(noise, len(samples), random)
        )
        if index % 5 == 4:
            heard = degrade.add_noise(degrade.convolve(samples, room), WIDE_RATE, noise, 15)
            return Recording(degrade.convolve(heard, microphone), WIDE_RATE)
        if index % 5 >= 2:
            samples = degrade.add_noise(samples, WIDE_RATE, noise, 10 if index % 5 == 2 else 5)
        return by_phone(samples) if index % 5 else Recording(samples, WIDE_RATE)


def heard_in(place: Channel, clips: Sequence[Floats]) -> list[Recording]:
    def hear(index: int) -> Recording:
        return place(clips[index], np.random.default_rng([len(clips), index]))

    return list(in_parallel(hear, range(len(clips)), "simulating", untracked))
