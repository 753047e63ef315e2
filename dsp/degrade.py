"""Simulated noise, rooms, microphones and telephone lines, for enrolment and training."""

import numpy as np
import soxr
from numpy.fft import irfft, rfft

from .audio import g711
from .types import NARROW_RATE, WIDE_RATE, Floats, frame_samples

type Random = np.random.Generator


def frame_powers(samples: Floats, rate: int) -> Floats:
    hop = frame_samples(rate)
    return np.asarray(samples[: len(samples) // hop * hop].reshape(-1, hop).var(1))


def speech_power(samples: Floats, rate: int) -> float:
    """Mean power with the silences removed: of the frames within 30 dB of the loud ones."""
    powers = frame_powers(samples, rate)
    return float(powers[powers >= np.percentile(powers, 95) * 1e-3].mean())


def add_noise(samples: Floats, rate: int, noise: Floats, snr_db: float) -> Floats:
    """Equations 10 to 13 of D'Almeida et al.: scale the noise by the ratio of energies, and add it."""
    noise_power = max(float(np.mean(noise * noise)), 1e-20)
    return samples + noise * np.float32(
        np.sqrt(10 ** (-snr_db / 10) * speech_power(samples, rate) / noise_power)
    )


def at_speed(samples: Floats, speed: float) -> Floats:
    """Played faster or slower, which moves pitch and formants alike."""
    return samples if speed == 1 else np.asarray(soxr.resample(samples, WIDE_RATE * speed, WIDE_RATE))


def white_noise(length: int, random: Random) -> Floats:
    return random.standard_normal(length, np.float32)


def looped(noise: Floats, length: int, random: Random) -> Floats:
    """`length` samples of a recording, from a random place and going round."""
    return np.resize(np.roll(noise, -random.integers(len(noise))), length)


def convolve(samples: Floats, response: Floats) -> Floats:
    """Filter by overlap-add, keeping the length and, by the response's peak, the timing."""
    size = 1 << max(3 * len(response), 4095).bit_length()
    step = size - len(response) + 1
    pieces = np.pad(samples, (0, -len(samples) % step + step)).reshape(-1, step)
    filtered = irfft(rfft(pieces, size, norm="forward") * (size * rfft(response, size)), size)
    filtered[1:, : size - step] += filtered[:-1, step:]
    delay = int(np.abs(response).argmax())
    return np.asarray(filtered[:, :step].ravel()[delay : delay + len(samples)])


def _equalise(samples: Floats, gain: np.ndarray) -> Floats:
    """Apply a gain that is given from 0 Hz to half the rate in equal steps."""
    response = np.fft.fftshift(irfft(gain))
    return convolve(samples, (response * np.hanning(len(response))).astype(np.float32))


def _band_gain(hz: np.ndarray, low_hz: float, high_hz: float, order: int) -> np.ndarray:
    """The magnitude of a Butterworth high-pass and low-pass."""
    return np.asarray(
        ((1 + (low_hz / (hz + 1)) ** (2 * order)) * (1 + (hz / high_hz) ** (4 * order))) ** -0.5
    )


def colour(samples: Floats, rate: int, random: Random, spread_db: float) -> Floats:
    """A random microphone: smooth ripples and tilt of about `spread_db`, and some loss of bass."""
    hz = np.linspace(0, rate / 2, 257)
    position = np.log1p(hz / 400) / np.log1p(8000 / 400)
    ripples = np.arange(1, 13)
    gain_db = np.cos(np.pi * position[:, None] * ripples) @ random.normal(0, spread_db / ripples**0.8)
    return _equalise(
        samples, 10 ** (gain_db / 20) * _band_gain(hz, random.uniform(0, 30 * spread_db), 2e4, 2)
    )


def synthetic_room(rate: int, random: Random) -> Floats:
    """A room response: the direct sound, echoes from near surfaces, then a tail of 0.15 to 0.7 s."""
    decay_s = random.uniform(0.15, 0.7)
    length = int(decay_s * rate)
    # Furnishings soak up some pitches sooner than others.
    bands = [colour(white_noise(length, random), rate, random, 5) for _ in range(3)]
    tail = sum(each / each.std() * np.geomspace(1, 10 ** -random.uniform(2.5, 6), length) for each in bands)
    response = np.zeros(length, np.float32)
    response[rate // 500 :] = np.asarray(tail)[: -(rate // 500)]
    response *= 10 ** (random.uniform(-10, 5) / 20) / np.linalg.norm(response)
    delays = np.exp(random.uniform(np.log(rate / 1000), np.log(rate / 40), random.integers(8))).astype(int)
    response[delays] += random.uniform(-0.6, 0.6, len(delays))
    response[0] = 1
    return response


def telephone(
    samples: Floats, rate: int, low_hz: float = 300, high_hz: float = 3400, peak: float = 0.3
) -> Floats:
    """Through a band filter and μ-law, at 8 kHz."""
    gain = _band_gain(np.linspace(0, NARROW_RATE / 2, 257), low_hz, high_hz, 4)
    line = _equalise(soxr.resample(samples, rate, NARROW_RATE), gain)
    line *= peak / np.abs(line).max(initial=1e-10)
    return g711.decode(g711.encode(line, "mulaw"), "mulaw")
