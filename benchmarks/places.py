"""Error limits where everyone enrols through one channel, and calls through it or through one other."""

from collections.abc import Sequence

from speakerd.dsp import degrade
from speakerd.dsp.audio.files import Recording
from speakerd.dsp.types import NARROW_RATE, WIDE_RATE, Floats
from speakerd.models.training.corpus import read_dev

from .channels import Channel, Conditions, by_gsm, by_opus, by_phone, heard_in, through_ffmpeg
from .judge import judges_for, report_figures
from .material import Material

_TAKES = 4  # of each speaker's tests


def _places(conditions: Conditions) -> dict[str, tuple[Channel, Channel]]:
    """Where people enrol, and where they call from."""
    noises, rooms, microphones = conditions.assets

    def place(room: Sequence[int], noise: int, snr_db: float, microphone: int) -> Channel:
        def hear(samples: Floats, random: degrade.Random) -> Recording:
            samples = degrade.convolve(samples, rooms[random.choice(room)]) if room else samples
            samples = degrade.add_noise(
                samples, WIDE_RATE, degrade.looped(noises[noise], len(samples), random), snr_db
            )
            return Recording(degrade.convolve(samples, microphones[microphone]), WIDE_RATE)

        return hear

    def then(first: Channel, second: Channel) -> Channel:
        return lambda samples, random: second(first(samples, random).samples, random)

    def on_line(hear: Channel) -> Channel:
        return then(hear, lambda samples, _: by_phone(samples))

    cafe, music, train = range(3)
    spot, office = place([8], cafe, 30, 1), place(range(12), cafe, 30, 16)
    places: dict[str, Channel] = {
        "one microphone": place((), cafe, 50, 12),
        "one office, moving about": office,
        "one spot in it": spot,
        "moving about, music at 15 dB": place(range(12), music, 15, 9),
        "GSM, 5% lost": by_gsm,
        "Opus, 5% lost": by_opus,
        "phone, a café at 10 dB": on_line(place((), cafe, 10, 18)),
        "phone, a train at 5 dB": on_line(place((), train, 5, 18)),
        "G.723.1": through_ffmpeg(NARROW_RATE, "-c:a g723_1 -b:a 6300 -f wav", ""),
        "a compressor": through_ffmpeg(
            WIDE_RATE, "-af acompressor=threshold=0.02:ratio=8:attack=5:release=100"
        ),
        "a noise suppressor": then(
            place((), cafe, 20, 12), through_ffmpeg(WIDE_RATE, "-af afftdn=nr=25:nf=-30")
        ),
        "overloaded by 18 dB": through_ffmpeg(WIDE_RATE, "-af volume=18dB,aformat=s16"),
    }
    moves: dict[str, tuple[Channel, Channel]] = {
        "from that spot by phone": (spot, on_line(spot)),
        "from the office to clean speech": (office, lambda samples, _: Recording(samples, WIDE_RATE)),
    }
    return {name: (each, each) for name, each in places.items()} | moves


def run(material: Material) -> None:
    dev = read_dev(material.corpus)
    judges, enrolments = (
        judges_for(material, dev),
        [each.enrolment for each in dev if each.enrolment is not None],
    )
    callers, tests = zip(
        *((at, clip) for at, each in enumerate(dev) for clip in each.tests[:_TAKES]), strict=True
    )
    for name, (enrols, hear) in _places(Conditions(material)).items():
        enrolled, calls = heard_in(enrols, enrolments), list(zip(callers, heard_in(hear, tests), strict=True))
        for recogniser, judge in judges.items():
            judge.enrol(enrolled)
            report_figures(f"{name}, {recogniser}", calls, judge.hear(calls))
