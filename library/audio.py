"""Audio as programs hand it over: files and arrays."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np

from ..config.errors import SpeakerdError
from ..dsp.audio.channels import ChannelChooser
from ..dsp.audio.files import PIECE_S, Recording, read_pieces
from ..dsp.audio.pcm import check_rate
from ..dsp.types import Floats

type Audio = str | PathLike[str] | np.ndarray | Recording
type Source = Path | Recording

_MOST_CHANNELS = 32


def as_channels(array: np.ndarray) -> Floats:
    """[samples], or [samples, channels] either way round, as [channels, samples] with a full scale of 1."""
    if (
        array.dtype.kind not in "fi"
        or array.ndim not in (1, 2)
        or min(np.atleast_2d(array).shape) > _MOST_CHANNELS
    ):
        raise SpeakerdError(
            f"an array of audio holds floats or signed integers, as [samples] or [samples, channels]; "
            f"this one is {array.dtype} {list(array.shape)}"
        )
    channels = np.atleast_2d(array) if array.size else np.empty((1, 0))
    with np.errstate(
        over="ignore"
    ):  # samples too large for float32 are refused later, with the other absurd ones
        samples = (channels.T if len(channels) > channels.shape[1] > 0 else channels).astype(np.float32)
    return samples / np.float32(-np.iinfo(array.dtype).min) if array.dtype.kind == "i" else samples


def as_source(audio: Audio, rate: int | None, channel: int | None) -> Source:
    if isinstance(audio, str | PathLike):
        return Path(audio)
    if isinstance(audio, Recording):
        return audio
    if not isinstance(audio, np.ndarray):
        raise SpeakerdError(f"give audio as a path or a numpy array, not as {type(audio).__name__}")
    if rate is None:
        raise SpeakerdError("an array of audio needs its sample rate; give rate=")
    rate, chooser, channels = check_rate(rate), ChannelChooser(channel), as_channels(audio)
    # In the pieces that a file is read in, so that the same channel is chosen.
    pieces = np.split(channels, range(PIECE_S * rate, channels.shape[1], PIECE_S * rate), 1)
    try:
        return Recording(np.concatenate([chooser.choose(piece, rate) for piece in pieces]), rate)
    except SpeakerdError as error:
        raise SpeakerdError(f"cannot use the array: {error}") from None


def pieces_of(source: Source, channel: int | None) -> Iterator[Recording]:
    return read_pieces(source, channel) if isinstance(source, Path) else source.pieces()
