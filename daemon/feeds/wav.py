"""Audio that comes as one whole WAV a message."""

import io

import soundfile

from ...config.errors import SpeakerdError
from ...dsp.audio.pcm import AudioFormat, check_rate
from ...dsp.types import Floats
from ...models.decisions.outbox import Address
from ..streams import Streams

_FORMAT_BYTES = 36  # a WAV's start, up to the end of a plain format chunk
_MOST_LAYOUTS = 256

# Satellites send the same layout of mono 16-bit PCM many times a second, and opening a WAV costs more than
# recognising it. So by size and start, this holds the format, the samples' offset and what precedes them.
_layouts: dict[tuple[int, bytes], tuple[AudioFormat, int, bytes]] = {}


def write_wav(streams: Streams, address: Address, payload: bytes) -> None:
    key, takes_mono = (
        (len(payload), payload[:_FORMAT_BYTES]),
        streams.settings.rules(address[0]).channel in (None, 1),
    )
    if (
        (layout := _layouts.get(key))
        and takes_mono
        and payload.startswith(layout[2], layout[1] - len(layout[2]))
    ):
        if stream := streams.get(address):
            stream.write(layout[0], payload[layout[1] :])
        return
    channels, rate, is_16_bits = _decode(payload)
    if not (stream := streams.get(address)):
        return
    if not (is_16_bits and len(channels) == 1 and takes_mono):
        stream.write_channels(channels, rate)
        return
    source = AudioFormat("s16le", rate)
    stream.write(source, samples := source.encode(channels[0]))
    chunk_header = payload[(start := len(payload) - len(samples)) - 8 : start]
    if chunk_header.startswith(b"data") and payload.startswith(b"RIFF") and payload.endswith(samples):
        if len(_layouts) >= _MOST_LAYOUTS:
            _layouts.clear()
        _layouts[key] = (source, start, chunk_header)


def _decode(payload: bytes) -> tuple[Floats, int, bool]:
    """Gives [channels, samples], the rate, and whether it is 16-bit PCM."""
    # A recorder that never went back to its header leaves a length of 0, which libsndfile believes.
    payload = payload.replace(b"data\0\0\0\0", b"data\xff\xff\xff\xff", 1)
    try:
        with soundfile.SoundFile(io.BytesIO(payload)) as wav:
            # A compressed container could unpack to hours of audio.
            if (
                wav.format not in ("WAV", "WAVEX")
                or wav.frames * wav.channels > 8 * len(payload)
                or wav.channels > 16
            ):
                raise SpeakerdError(f"the payload is {wav.format} ({wav.subtype}), not a plain WAV")
            check_rate(wav.samplerate)
            return wav.read(wav.frames, "float32", always_2d=True).T, wav.samplerate, wav.subtype == "PCM_16"
    except soundfile.LibsndfileError as error:
        raise SpeakerdError(f"the payload is not a WAV: {error.error_string}") from None
