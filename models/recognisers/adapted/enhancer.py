"""The learned front end of `adapted`.

From eleven frames as heard, a small network estimates the middle three's cepstra as they were before
noise, room and line, and which Gaussian of the background model each clean frame belongs to. It is
trained without speaker labels, so it cannot learn to recognise recordings in place of voices.
"""

import numpy as np

from ....dsp.cepstrum import cepstral_basis
from ....dsp.chunks import Chunks
from ....dsp.cutter import MARGIN
from ....dsp.network import Network
from ....dsp.spectrum import BANDS, COARSE, FLOOR, GROUPS, NARROW, NARROW_BANDS, PITCH, SNR, VOICING
from ....dsp.types import CHUNK_FRAMES, Floats
from ....dsp.windows import overlapping

CEPSTRA = 19
HIGH_CEPSTRA = 6

# The columns of a description.
HIGH = slice(CEPSTRA, CEPSTRA + HIGH_CEPSTRA)
SOURCE = slice(HIGH.stop, HIGH.stop + 2)  # pitch and voicing
DESCRIPTION = SOURCE.stop

STRIDE = 3  # frames estimated at once: neighbours share most of the work
REACH = MARGIN - 1  # leaves one more frame on either side of a chunk, for the differences
CONTEXT = REACH + STRIDE + REACH
STEPS = (1 + CHUNK_FRAMES + 1) // STRIDE
_SETTING = 16 + GROUPS
INPUTS = CONTEXT * (DESCRIPTION + 1) + _SETTING

# Liftered so that all coefficients have a spread of about one.
_BASIS = np.zeros((BANDS, HIGH.stop), np.float32)
_BASIS[NARROW, :CEPSTRA] = cepstral_basis(NARROW_BANDS, CEPSTRA) * np.arange(1, CEPSTRA + 1) ** 0.7 / 9
_BASIS[NARROW_BANDS:, HIGH] = (
    cepstral_basis(BANDS - NARROW_BANDS, HIGH_CEPSTRA) * np.arange(1, HIGH_CEPSTRA + 1) ** 0.7 / 6
)
_SCALES, _OFFSETS = np.array([[2, 5, 1 / 3], [0, -1, -1.5]], np.float32)  # likewise pitch, voicing and SNR
_VALLEY = 0.2  # of a band's mean power: what lies deeper belongs to the room and the noise
_PRIOR_FRAMES = 10


def describe(frames: Floats, mean: Floats) -> Floats:
    """[..., COLUMNS] to [..., DESCRIPTION + 1]: cepstra less the mean, pitch, voicing and, last, SNR."""
    bands = frames[..., :BANDS] - mean
    np.exp(bands.clip(-30, 30, out=bands), out=bands)
    bands += _VALLEY
    described = np.empty((*frames.shape[:-1], DESCRIPTION + 1), np.float32)
    cepstra = np.log(bands, out=bands).reshape(-1, BANDS) @ _BASIS
    described[..., : HIGH.stop] = cepstra.reshape(*frames.shape[:-1], HIGH.stop)
    described[..., HIGH.stop :] = frames[..., [PITCH, VOICING, SNR]] * _SCALES + _OFFSETS
    return described


def observe(chunks: Chunks, prior: Floats) -> tuple[Floats, Floats]:
    """Descriptions [chunks, frames, DESCRIPTION + 1], and each chunk's setting [chunks, _SETTING].

    `prior` is the usual mean spectrum, which the running mean starts from.
    """
    shape = chunks.means - chunks.means[:, NARROW].mean(1, keepdims=True) - prior
    doubt = _PRIOR_FRAMES / (_PRIOR_FRAMES + chunks.mean_frames[:, None])
    described = describe(chunks.frames, (chunks.means - shape * doubt)[:, None])
    is_wide = chunks.is_wide[:, None]
    described[..., HIGH] *= is_wide[..., None]
    colour = shape @ _BASIS / 2
    noise = np.maximum(chunks.frames[:, -1, FLOOR] - chunks.means[:, NARROW] @ COARSE, -8) / 2 + 1.5
    return described, np.hstack(
        [colour[:, 1:13], colour[:, HIGH][:, :2] * is_wide, is_wide, 4 * doubt, noise]
    )


def windows(described: Floats) -> Floats:
    """A view [chunks, STEPS, CONTEXT × (DESCRIPTION + 1)] of each STRIDE frames in their context."""
    width = described.shape[2]
    flat = described.reshape(len(described), described.shape[1] * width)
    return overlapping(flat, CONTEXT * width, STRIDE * width)


def middles(inputs: Floats) -> Floats:
    """[rows, INPUTS] to the descriptions [rows, STRIDE, DESCRIPTION] that the network corrects."""
    frames = inputs[:, REACH * (DESCRIPTION + 1) : (REACH + STRIDE) * (DESCRIPTION + 1)]
    return frames.reshape(len(inputs), STRIDE, DESCRIPTION + 1)[..., :-1]


def enhance(chunks: Chunks, network: Network, prior: Floats) -> tuple[Floats, Floats]:
    """Clean descriptions and the Gaussians' logits, each [chunks, 1 + CHUNK_FRAMES + 1, ...]."""
    described, setting = observe(chunks, prior)
    inputs = np.empty((len(described), STEPS, INPUTS), np.float32)
    inputs[..., :-_SETTING], inputs[..., -_SETTING:] = windows(described), setting[:, None]
    outputs = network(inputs.reshape(-1, INPUTS))
    outputs = outputs.reshape(len(described), STEPS * STRIDE, outputs.shape[1] // STRIDE)
    return outputs[..., :DESCRIPTION] + described[:, REACH:-REACH, :-1], outputs[..., DESCRIPTION:]
