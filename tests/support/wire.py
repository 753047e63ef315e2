"""What other systems send."""

import base64
import io
import json
import struct
import time

import aiomqtt
import soundfile

from .speech import next_payload, wire


def frames(recording, milliseconds=20):
    data, size = wire(recording), recording.rate * milliseconds // 1000 * recording.format.sample_bytes
    return [data[start : start + size] for start in range(0, len(data), size)]


def rtp(payload, sequence, timestamp, payload_type=0, ssrc=1, csrcs=0, extension=None, padding=0):
    first = 0x80 | bool(padding) << 5 | (extension is not None) << 4 | csrcs
    header = (
        struct.pack("!BBHII", first, payload_type, sequence % 2**16, timestamp % 2**32, ssrc)
        + b"csrc" * csrcs
    )
    if extension is not None:
        header += struct.pack("!HH", 0xBEDE, len(extension) // 4) + extension
    return header + payload + (bytes(padding - 1) + bytes([padding]) if padding else b"")


def rtp_call(recording, first=0, **options):
    samples = recording.rate // 50
    return [
        rtp(frame, first + at, (first + at) * samples - 8000, **options)
        for at, frame in enumerate(frames(recording))
    ]


def send_datagrams(sender, packets, port):
    for packet in packets:
        sender.sendto(packet, ("127.0.0.1", port))
        time.sleep(0.001)


def audiosocket(kind, payload=b""):
    return struct.pack("!BH", kind, len(payload)) + payload


def wav_bytes(samples, rate):
    soundfile.write(file := io.BytesIO(), samples, rate, "PCM_16", format="WAV")
    return file.getvalue()


def twilio_call(call_sid, tracks, parameters):
    start = {
        "streamSid": "MZ1",
        "callSid": call_sid,
        "tracks": list(tracks),
        "customParameters": parameters,
        "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
    }
    events = [
        {"event": "connected", "protocol": "Call"},
        {"event": "start", "sequenceNumber": "1", "start": start},
    ]
    for at, pieces in enumerate(zip(*map(frames, tracks.values()), strict=False)):
        for track, piece in zip(tracks, pieces, strict=True):
            media = {"track": track, "chunk": str(at), "timestamp": str(at * 20)}
            events.append({"event": "media", "media": media | {"payload": base64.b64encode(piece).decode()}})
    events += [
        {"event": "dtmf", "dtmf": {"digit": "1"}},
        {"event": "mark", "mark": {"name": "x"}},
        {"event": "stop"},
    ]
    return [json.dumps(event) for event in events]


def mqtt(broker, **options):
    return aiomqtt.Client("127.0.0.1", broker.port, **options)


async def command(admin, name, **fields):
    """Gives the replies, up to the last."""
    await admin.publish(f"speakerd/admin/main/{name}", json.dumps(fields), 1)
    return await replies(admin)


async def replies(admin):
    found = []
    while not found or found[-1]["status"] == "progress":
        found.append(json.loads(await next_payload(admin, "speakerd/reply/main")))
    return found
