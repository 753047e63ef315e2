"""Speech for the tests, and ways to send it."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from speakerd.client import Identification, State, Verification
from speakerd.dsp import degrade
from speakerd.dsp.audio.files import Recording, read_recording
from speakerd.library.bank import Bank

from .processes import PATIENCE_S

VOICES = Path(__file__).parents[2] / "models/shipped/voices"


def scorer_for(bank, **settings):
    with Bank(bank, **settings) as opened:
        return opened.scorer()


def wideband(path):
    """Opus is decoded at 48 kHz."""
    recording = read_recording(path)
    return Recording(soxr.resample(recording.samples, recording.rate, 16000), 16000)


def by_phone(recording):
    return Recording(degrade.telephone(recording.samples, recording.rate), 8000, "mulaw")


def joined(*parts):
    """Recordings at one rate, and seconds of silence between them."""
    first = next(part for part in parts if isinstance(part, Recording))
    pieces = [
        part.samples if isinstance(part, Recording) else np.zeros(round(part * first.rate), np.float32)
        for part in parts
    ]
    return Recording(np.concatenate(pieces), first.rate, first.encoding)


def excerpt(recording, start_s, end_s):
    samples = recording.samples[round(start_s * recording.rate) : round(end_s * recording.rate)]
    return Recording(samples, recording.rate, recording.encoding)


def wire(recording):
    return recording.format.encode(recording.samples)


def save(recording, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(
        path, recording.samples, recording.rate, "ULAW" if recording.encoding == "mulaw" else None
    )
    return path


def synthetic(voice, use="call"):
    """One of the demo's voices: awb, rms, slt, or kal16, who has no enrolment."""
    return wideband(VOICES / f"{voice}-{use}.opus")


@dataclass(frozen=True)
class People:
    """Real speakers, under names that the tests can read. The stranger is in no bank."""

    corpus: Path

    def folder(self, name):
        readers = {"ann": "1630", "bob": "1701", "cat": "5895", "dan": "652", "stranger": "3752"}
        return self.corpus / "dev/speakers" / readers[name]

    def enrolment(self, name):
        return self.folder(name) / "enrol.opus"

    def says(self, name, take=0):
        """10 s from another recording than the enrolment's."""
        return wideband(self.folder(name) / f"test-{take}.opus")

    def enrols(self, name):
        return wideband(self.enrolment(name))

    def reads_on(self, name):
        """30 s more of the enrolment's own recording."""
        return wideband(self.folder(name) / "same-1.opus")

    def calls(self, name, take=0):
        return by_phone(self.says(name, take))


class Heard(list):
    """The messages about some streams."""

    @property
    def names(self):
        return [each.speaker for each in self if isinstance(each, Identification) and each.speaker]

    @property
    def turns(self):
        return [each for each in self if isinstance(each, Identification) and each.final]

    @property
    def verifications(self):
        return [each for each in self if isinstance(each, Verification)]

    @property
    def states(self):
        return [(each.state, each.reason) for each in self if isinstance(each, State)]

    def of(self, stream):
        return Heard(each for each in self if each.stream == stream)


async def hear_until(client, is_done):
    heard = Heard()
    async with asyncio.timeout(PATIENCE_S):
        async for message in client.messages():
            heard.append(message)
            if is_done(heard):
                break
    return heard


async def hear_to_end(client, streams=1):
    return await hear_until(
        client, lambda heard: sum(state == "ended" for state, _ in heard.states) == streams
    )


async def call(client, name, recording, claim=None, speed=20, feed="test"):
    async with client.stream(feed, name) as stream:
        if claim:
            await stream.claim(claim)
        await stream.play(recording, speed)


async def next_payload(mqtt, pattern, is_wanted=lambda _: True):
    """From a plain MQTT client that has subscribed to it."""
    async with asyncio.timeout(PATIENCE_S):
        async for message in mqtt.messages:
            if message.topic.matches(pattern) and is_wanted(message.payload):
                return message.payload
    raise AssertionError("the broker hung up")


def in_turns(first, second, first_s, second_s, total_s=28):
    """Two people at one level, who speak for so long in turn."""
    voices = [
        Recording(each.samples * np.float32(0.05 / each.samples.std()), each.rate) for each in (first, second)
    ]
    rounds = range(int(total_s / (first_s + second_s)))
    return joined(
        *(
            excerpt(voice, at * seconds, (at + 1) * seconds)
            for at in rounds
            for voice, seconds in zip(voices, (first_s, second_s), strict=True)
        )
    )
