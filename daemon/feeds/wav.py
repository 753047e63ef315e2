"""Audio that comes as one whole WAV a message."""

import io

import soundfile

from ...config.errors import SpeakerdError
from ...dsp.audio.pcm import check_rate
from ...models.decisions.outbox import Address
from ..streams import Streams


def write_wav(streams: Streams, address: Address, payload: bytes) -> None:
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
            rate, channels = wav.samplerate, wav.read(wav.frames, "float32", always_2d=True).T
    except soundfile.LibsndfileError as error:
        raise SpeakerdError(f"the payload is not a WAV: {error.error_string}") from None
    if stream := streams.get(address):
        stream.write_channels(channels, rate)
