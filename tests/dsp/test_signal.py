"""Signal processing against independent references."""

import io

import numpy as np
import pytest
import soundfile
import soxr
from scipy import signal

from speakerd.config.settings import Settings
from speakerd.dsp import degrade
from speakerd.dsp.audio import g711
from speakerd.dsp.cepstrum import RunningMean
from speakerd.dsp.clips import gate_clip
from speakerd.dsp.spectrum import BAND_EDGES_HZ, BANDS, NARROW, PITCH, measure_frames
from speakerd.dsp.types import BLOCK_FRAMES
from speakerd.models.scoring.model import load_model
from support.speech import by_phone, excerpt, joined

LAWS = [("mulaw", "ULAW"), ("alaw", "ALAW")]


@pytest.fixture(scope="module")
def gate():
    return load_model(Settings()).recogniser.gate


@pytest.mark.parametrize(("law", "subtype"), LAWS)
def test_every_g711_code_decodes_as_soundfile_does(law, subtype):
    codes = bytes(range(256))
    reference, _ = soundfile.read(
        io.BytesIO(codes), dtype="float32", format="RAW", subtype=subtype, samplerate=8000, channels=1
    )
    assert np.array_equal(g711.decode(codes, law), reference)


@pytest.mark.parametrize("law", ["mulaw", "alaw"])
def test_g711_encodes_to_the_nearest_level(law):
    samples = np.arange(-40000, 40000, 7, dtype=np.float32) / 32768
    errors = np.abs(g711.decode(g711.encode(samples, law), law) - samples)
    assert np.array_equal(errors, np.abs(g711.decode(bytes(range(256)), law) - samples[:, None]).min(1))


@pytest.mark.parametrize("snr_db", [30, 10, -5])
def test_added_noise_has_the_asked_ratio_to_the_speech_without_its_silences(snr_db):
    tone = np.sin(np.arange(16000, dtype=np.float32) * 0.3)
    clean = np.concatenate([tone, np.zeros(48000, np.float32)])
    noisy = degrade.add_noise(clean, 16000, degrade.white_noise(len(clean), np.random.default_rng(0)), snr_db)
    assert 10 * np.log10(tone.var() / (noisy - clean).var()) == pytest.approx(snr_db, abs=0.05)


def test_convolution_agrees_with_scipy():
    samples, response = np.random.default_rng(0).standard_normal((2, 20000), np.float32)
    response = response[:700]
    reference = signal.fftconvolve(samples, response)[np.abs(response).argmax() :][: len(samples)]
    assert np.allclose(degrade.convolve(samples, response), reference, atol=1e-3)


def test_narrow_bands_are_the_same_at_both_rates():
    wide = degrade.white_noise(16000, np.random.default_rng(0))
    narrow = soxr.resample(wide, 16000, 8000)
    at_16, at_8 = measure_frames(wide[None], 16000), measure_frames(narrow[None], 8000)
    assert np.abs(at_16 - at_8)[0, 2:-2, NARROW].max() < 0.05


@pytest.mark.parametrize("hz", [300, 1000, 3000, 6000])
def test_a_tone_peaks_in_its_mel_band(hz):
    tone = np.sin(2 * np.pi * hz / 16000 * np.arange(640)).astype(np.float32)
    assert (
        measure_frames(tone[None], 16000)[0, 0, :BANDS].argmax() == np.abs(BAND_EDGES_HZ[1:-1] - hz).argmin()
    )


@pytest.mark.parametrize("hz", [85, 130, 220, 330])
def test_pitch_is_found_even_when_a_telephone_removes_it(hz):
    buzz = signal.sawtooth(2 * np.pi * hz / 48000 * np.arange(48000)).astype(np.float32)
    frames = measure_frames(degrade.telephone(buzz, 48000)[None], 8000)
    assert 160 * 2 ** np.median(frames[0, :, PITCH]) == pytest.approx(hz, rel=0.03)


def test_the_running_mean_follows_a_change_of_channel():
    mean = RunningMean()
    mean = mean.including(np.full(BANDS, 3, np.float32), 25)
    assert np.allclose(mean.bands, 3)
    for _ in range(80):
        mean = mean.including(np.full(BANDS, -1, np.float32), 25)
    assert np.allclose(mean.bands, -1, atol=0.02)


def found_speech(samples, rate, gate):
    return gate_clip(samples, rate, gate)[1][BLOCK_FRAMES:][: len(samples) * 50 // rate]


def test_the_gate_finds_speech_at_5_db_and_passes_over_the_noise_around_it(people, gate):
    clean = joined(3, people.says("bob"), 3).samples
    noisy = degrade.add_noise(clean, 16000, degrade.white_noise(len(clean), np.random.default_rng(0)), 5)
    found = found_speech(degrade.telephone(noisy, 16000), 8000, gate)
    powers = degrade.frame_powers(clean, 16000)
    assert found[powers > degrade.speech_power(clean, 16000) / 2].mean() > 0.9
    assert found[powers == 0].mean() < 0.03


@pytest.mark.parametrize("name", ["ann", "bob", "cat"])
def test_the_gate_keeps_the_first_word_of_a_stream(people, gate, name):
    whole = by_phone(people.says(name))
    powers = degrade.frame_powers(whole.samples, 8000)
    start = int(np.argmax(powers > powers.mean()))
    found = found_speech(excerpt(whole, start / 50, 9).samples, 8000, gate)
    assert found[:15][powers[start : start + 15] > powers.mean() / 10].mean() >= 0.9


def test_the_gate_follows_a_floor_that_rises(gate):
    noise = degrade.white_noise(80000, np.random.default_rng(0))
    noise[:24000] *= 0.01
    assert found_speech(noise, 8000, gate).sum() < 12
