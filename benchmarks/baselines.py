"""What the same audio costs by other means."""

import asyncio
import time

import aiomqtt
import kaldi_native_fbank as kaldi
import numpy as np
from scipy.fft import dct
from sklearn.mixture import GaussianMixture

from speakerd.config.broker import Broker
from speakerd.daemon.mqtt import packets

from .material import MULAW, Material, on_core, report
from .rig import connection, mosquitto


async def _plain_build(audio: bytes, broker: Broker) -> float:
    """aiomqtt, an MFCC for each frame, and `score_samples` on 25 frames for 100 speakers × 4 conditions."""
    mixture = GaussianMixture(16, covariance_type="diag").fit(np.random.default_rng(0).normal(size=(500, 12)))
    edges = np.geomspace(700, 4700, 26) - 700
    filters = np.array(
        [np.interp(np.fft.rfftfreq(256, 1 / 8000), edges[at : at + 3], [0, 1, 0]) for at in range(24)]
    )
    async with aiomqtt.Client(broker.host, broker.port) as client:
        await client.subscribe("plain")
        with connection(broker) as raw:
            raw.sendall(
                b"".join(packets.publish("plain", audio[at : at + 160]) for at in range(0, 80000, 160))
            )
            began, frames = time.process_time(), []
            async for message in client.messages:
                power = np.abs(np.fft.rfft(MULAW.decode(message.payload) * np.hamming(160), 256)) ** 2
                frames.append(dct(np.log(filters @ power + 1e-10))[1:13])
                if len(frames) % 25 == 0:
                    batch = np.array(frames[-25:])
                    for _ in range(400):
                        mixture.score_samples(batch)
                if len(frames) == 500:
                    break
    return (time.process_time() - began) / len(frames)


def kaldi_features(material: Material) -> float:
    """At its usual 10 ms shift, given 20 ms a call."""
    options = kaldi.MfccOptions()
    options.frame_opts.samp_freq, options.frame_opts.dither = 8000, 0
    calls = [material.recording(at).samples.reshape(-1, 160).tolist() for at in range(len(material.calls))]
    began = time.process_time()
    for frames in calls:
        online, taken = kaldi.OnlineMfcc(options), 0
        for frame in frames:
            online.accept_waveform(8000, frame)
            while taken < online.num_frames_ready:
                online.get_frame(taken)
                taken += 1
    return (time.process_time() - began) / sum(map(len, calls))


def run(material: Material) -> None:
    with mosquitto(material.folder) as broker, on_core(0):
        seconds = asyncio.run(_plain_build(material.calls[0][1], broker))
    report("the plain build", f"{seconds * 1e6:.1f} µs a frame")
