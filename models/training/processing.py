"""What devices and lines do to speech: level control, overload, noise suppression and codecs."""

import io
from collections.abc import Callable
from typing import Any

import av
import numpy as np
import soundfile
import soxr
from scipy.ndimage import uniform_filter1d
from scipy.signal import istft, stft

from ...dsp.degrade import Random
from ...dsp.types import NARROW_RATE, WIDE_RATE, Floats


def _envelope(samples: Floats, seconds: float) -> Floats:
    """The level from moment to moment, as a share of the whole clip's."""
    width = round(seconds * WIDE_RATE)
    power = uniform_filter1d(uniform_filter1d(samples * samples, width), width)
    return np.asarray(np.sqrt(np.abs(power) / (power.mean() + 1e-20)))


def compressed(samples: Floats, random: Random) -> Floats:
    level = _envelope(samples, 2 ** random.uniform(-7, -3))
    return np.asarray(samples * (level + 10 ** random.uniform(-1.5, -0.3)) ** -random.uniform(0.4, 1))


def gated(samples: Floats, random: Random) -> Floats:
    level = _envelope(samples, 2 ** random.uniform(-7, -4)) / random.uniform(0.1, 0.7)
    gain = level.clip(max=1) ** random.uniform(1, 4)
    return np.asarray(samples * gain.clip(10 ** random.uniform(-2.5, -1)))


def clipped(samples: Floats, random: Random) -> Floats:
    driven = samples / np.float32(samples.std() * 2 ** random.uniform(-0.3, 1.7) + 1e-20)
    return np.asarray(driven.clip(-1, 1) if random.random() < 0.7 else np.tanh(driven))


def coarse(samples: Floats, random: Random) -> Floats:
    """With few bits, as in an 8-bit file or from a very quiet input."""
    return np.asarray(np.rint(samples / np.float32(samples.std() * 2 ** random.uniform(-4, -1.5) + 1e-20)))


def suppressed(samples: Floats, random: Random) -> Floats:
    """Spectral subtraction, which leaves holes much as a starved music codec does."""
    size = random.choice([256, 512])
    spectra = stft(samples, nperseg=size)[2]
    power = np.abs(spectra) ** 2 + 1e-20
    noise = np.quantile(power[:, ::4], 0.3, axis=1, keepdims=True) * 2 ** random.uniform(1, 3.5)
    noise += power.mean() * 10 ** random.uniform(-4, -1)
    smooth = uniform_filter1d(power, random.integers(1, 4)).clip(1e-20)
    gain = (1 - noise / smooth).clip(10 ** random.uniform(-1.7, -0.5))
    return np.asarray(istft(spectra * gain, nperseg=size)[1][: len(samples)], np.float32)


PROCESSES = (compressed, compressed, gated, clipped, clipped, coarse, suppressed, suppressed)  # at 16 kHz


def _saved(samples: Floats, rate: int, **options: Any) -> Floats:
    soundfile.write(file := io.BytesIO(), samples, rate, **options)
    return np.asarray(soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0][: len(samples)])


def through_gsm(samples: Floats) -> Floats:
    """At 8 kHz."""
    return _saved(samples, NARROW_RATE, format="WAV", subtype="GSM610")


def through_mp3(samples: Floats, rate: int, compression: float) -> Floats:
    """`compression` runs from 0 to 1."""
    scaled = samples / (np.abs(samples).max() + 1e-9)
    return _saved(scaled, rate, format="MP3", bitrate_mode="CONSTANT", compression_level=compression)


def through_opus(
    samples: Floats, rate: int, bit_rate: int, arrives: Callable[[], bool] = lambda: True
) -> Floats:
    """Packets that do not arrive never reach the decoder."""
    encoder, decoder = av.CodecContext.create("libopus", "w"), av.CodecContext.create("opus", "r")
    assert isinstance(encoder, av.AudioCodecContext)
    assert isinstance(decoder, av.AudioCodecContext)
    encoder.sample_rate, encoder.layout, encoder.format, encoder.bit_rate = rate, "mono", "flt", bit_rate
    encoder.options, decoder.layout = {"application": "voip", "compression_level": "3"}, "mono"
    frame = av.AudioFrame.from_ndarray(samples[None] / (np.abs(samples).max() + 1e-9), "flt", "mono")
    frame.sample_rate = rate
    arrived = [packet for packet in (*encoder.encode(frame), *encoder.encode(None)) if arrives()]
    decoded = np.concatenate([each.to_ndarray()[0] for packet in arrived for each in decoder.decode(packet)])
    return np.asarray(soxr.resample(decoded, 48000, rate)[: len(samples)])
