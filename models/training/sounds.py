"""Synthetic non-speech at 16 kHz: music, signalling tones, hum, clicks and fluctuating noise."""

import numpy as np

from ...dsp.degrade import Random, colour, white_noise
from ...dsp.types import WIDE_RATE, Floats


def _note(
    hz: float, seconds: float, partials: np.ndarray, decay: float, attack: float, vibrato: float
) -> Floats:
    time = np.arange(int(seconds * WIDE_RATE), dtype=np.float32) / WIDE_RATE
    phase = np.float32(2 * np.pi * hz) * (time + np.float32(vibrato / 35) * np.sin(35 * time))
    harmonics = np.arange(1, min(len(partials), int(7500 / hz)) + 1, dtype=np.float32)
    wave = partials[: len(harmonics)].astype(np.float32) @ np.sin(harmonics[:, None] * phase)
    return np.asarray(
        wave * np.exp(-decay * time) * np.minimum(np.minimum(time / attack, time[::-1] / 0.02), 1)
    )


def _place(track: Floats, sound: Floats, start_s: float) -> None:
    room = track[int(start_s * WIDE_RATE) :][: len(sound)]
    room += sound[: len(room)]


def music(length: int, random: Random) -> Floats:
    """A few instruments that play in one key and tempo, sometimes with drums."""
    track = np.zeros(length, np.float32)
    beat_s, key_hz = random.uniform(0.11, 0.35), 55 * 2 ** random.uniform(0, 1)
    for _ in range(random.integers(1, 5)):
        part, count = np.zeros(length, np.float32), random.integers(2, 25)
        partials = random.lognormal(0, 0.7, count) / np.arange(1, count + 1) ** random.uniform(0.5, 2)
        decay, attack = random.choice([0, 2, 5, 12, 20]), random.choice([0.003, 0.02, 0.1])
        vibrato, octave = random.choice([0, 0, 0.004, 0.012, 0.025]), random.integers(0, 4)
        loudness, ring, start_s = random.lognormal(0, 0.6), random.uniform(0.7, 2), 0.0
        while start_s < length / WIDE_RATE:
            seconds = beat_s * random.choice([1, 1, 2, 2, 4])
            hz = key_hz * 2 ** (octave + random.choice([0, 2, 4, 5, 7, 9, 11, 12, 14, 16]) / 12)
            if random.random() < 0.85:
                note = _note(hz, seconds * ring, partials, float(decay), attack, vibrato)
                _place(part, note * random.lognormal(0, 0.3), start_s)
            start_s += seconds
        # An instrument's body has resonances, much like formants.
        part = colour(part, WIDE_RATE, random, random.uniform(0, 12))
        track += part * (loudness / (part.std() + 1e-9))
    if random.random() < 0.5:
        track += clicks(length, random, beat_s) * track.std() * random.uniform(0.5, 4)
    return track


def tones(length: int, random: Random) -> Floats:
    """One or two sines, switched on and off like DTMF, ringback, a busy tone or a beep."""
    track = np.zeros(length, np.float32)
    on_s, off_s = np.exp(random.uniform(np.log(0.04), np.log(2), 2))
    dialling = random.random() < 0.5
    pitches = random.uniform(300, random.choice([650, 3000]), random.integers(1, 3))
    for start_s in np.arange(0, length / WIDE_RATE, on_s + off_s):
        for hz in random.uniform([650, 1150], [1000, 1700]) if dialling else pitches:
            _place(track, _note(hz, on_s, np.ones(1), 0, 0.002, 0), start_s)
    return track


def hum(length: int, random: Random) -> Floats:
    hz = random.choice([50, 60, 100, 120, random.uniform(70, 300)])
    partials = random.lognormal(0, 1, 30) / np.arange(1, 31) ** random.uniform(0, 2)
    return np.resize(_note(hz, (length + 1) / WIDE_RATE, partials, 0, 0.01, 0), length)


def clicks(length: int, random: Random, beat_s: float | None = None) -> Floats:
    """Bursts of noise, from a tick to a drum, at random or on a beat."""
    track = np.zeros(length, np.float32)
    sizes = np.exp(random.uniform(np.log(4), np.log(4000), 3)).astype(int)
    bursts = [white_noise(size, random) * np.geomspace(1, 0.01, size, dtype=np.float32) for size in sizes]
    bursts = [colour(np.pad(burst, 256), WIDE_RATE, random, 10) for burst in bursts]
    start_s, mean_gap_s = 0.0, random.uniform(0.05, 0.8)
    while start_s < length / WIDE_RATE:
        burst = bursts[random.integers(3)]
        _place(track, burst / np.abs(burst).max(), start_s)
        start_s += beat_s or random.exponential(mean_gap_s)
    return track


def rumble(length: int, random: Random) -> Floats:
    """Coloured noise whose level wanders."""
    knots = random.normal(0, random.uniform(0, 0.8), int(length / WIDE_RATE * random.uniform(0.5, 8)) + 2)
    envelope = np.exp(np.interp(np.linspace(0, len(knots) - 1, length), np.arange(len(knots)), knots))
    return colour(white_noise(length, random), WIDE_RATE, random, 10) * envelope.astype(np.float32)


def clatter(length: int, random: Random) -> Floats:
    """Knocks over a steady noise, as of a kitchen, footsteps or wheels."""
    steady = rumble(length, random)
    knocks = colour(clicks(length, random), WIDE_RATE, random, 6)
    return np.asarray(steady / steady.std() + knocks / knocks.std() * 2 ** random.uniform(-1, 2))
