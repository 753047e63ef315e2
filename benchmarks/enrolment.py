"""What enrolment lets in and keeps out, each speaker left out of the calibration that judges them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from speakerd.config.errors import RefusedError
from speakerd.config.messages import Claim
from speakerd.config.settings import Settings
from speakerd.dsp import degrade
from speakerd.dsp.audio.files import Recording
from speakerd.dsp.types import NARROW_RATE, WIDE_RATE, Floats
from speakerd.models.bank.enrolment.appraisal import find_matches, measure_quality
from speakerd.models.bank.enrolment.examiner import Examiner
from speakerd.models.bank.enrolment.preparation import Prepared, gated, prepare
from speakerd.models.bank.enrolment.repeats import new_frames
from speakerd.models.bank.enrolment.screening import Screening
from speakerd.models.parallel import in_parallel, untracked
from speakerd.models.scoring.gallery import Gallery
from speakerd.models.scoring.model import load_model
from speakerd.models.scoring.scorer import Scorer
from speakerd.models.streaming.files import recognise
from speakerd.models.training.corpus import DevSpeaker, read_audio, read_dev

from .folds import FOLDS, fold_settings
from .material import Material, report

_TURN_S, _TALK_S = (1.5, 5), 28
_GETS_IN = 0.1  # the share of the stored speech at which a second person counts as let in
_TAKES = 4

type Channel = Callable[[Floats], Recording]


def _by_phone(samples: Floats) -> Recording:
    return Recording(degrade.telephone(samples, WIDE_RATE), NARROW_RATE)


def _in_turns(voices: Sequence[Floats], second_share: float, random: np.random.Generator) -> Floats:
    """At one level. The second voice's turns have the usual length, and the first's are longer to suit."""
    pieces, left, who = list[Floats](), [each * np.float32(0.05 / each.std()) for each in voices], 0
    while sum(map(len, pieces)) < _TALK_S * WIDE_RATE and len(left[who]):
        length = round(random.uniform(*_TURN_S) * WIDE_RATE * (1 if who else 1 / second_share - 1))
        pieces.append(left[who][:length])
        left[who], who = left[who][length:], 1 - who
    return np.concatenate(pieces)


def _percent(outcomes: Sequence[bool]) -> str:
    return f"{100 * np.mean(outcomes):.1f}% of {len(outcomes)}"


@dataclass
class Trials:
    """All the dev speakers, enrolled through one channel."""

    dev: Sequence[DevSpeaker]
    folds: Sequence[Settings]
    channel: Channel

    def __post_init__(self) -> None:
        self.models = list(map(load_model, self.folds))
        self.known = {at: each.enrolment for at, each in enumerate(self.dev) if each.enrolment is not None}
        self.speech = dict(zip(self.known, self.for_each(lambda at: self.heard(self.known[at])), strict=True))

    def for_each[T](self, work: Callable[[int], T]) -> list[T]:
        return list(in_parallel(work, list(self.known), "", untracked))

    def heard(self, *recordings: Floats) -> list[Prepared]:
        return [speech for each in recordings if (speech := prepare(self.channel(each), self.models[0]))]

    @cached_property
    def voiceprints(self) -> np.ndarray:
        return np.stack(
            self.for_each(lambda at: self.models[0].enrol([each.recording for each in self.speech[at]]))
        )

    def examiner(self, at: int, members: Sequence[int]) -> Examiner:
        rows = self.voiceprints[[list(self.known).index(each) for each in members]]
        return Examiner(self.models[at % FOLDS], Gallery(list(map(str, members)), rows), self.folds[0], None)

    def other(self, at: int, take: int) -> int:
        return int(np.random.default_rng([at, take]).choice([each for each in self.known if each != at]))

    def screened(
        self, at: int, speech: list[Prepared], members: Sequence[int], *, adds: bool
    ) -> list[Prepared]:
        """What would be stored."""
        screening = Screening(str(at), speech, self.examiner(at, members))
        try:
            screening.drop_copies(earlier := self.speech[at] if adds else [])
            screening.keep_dominant_voice()
            screening.check_is_speaker(earlier)
        except RefusedError:
            return []
        return screening.speech

    def _lets_both_in(self, at: int, share: float, take: int) -> bool:
        voices = [self.known[at], self.known[self.other(at, take)]]
        talk = _in_turns(voices, share, np.random.default_rng([at, take]))
        stored = [
            (each.frames, each.is_speech) for each in self.screened(at, self.heard(talk), [], adds=False)
        ]
        copies = [
            sum(
                map(
                    np.count_nonzero,
                    map(np.logical_not, new_frames([gated(self.channel(voice), self.models[0]), *stored], 1)),
                )
            )
            for voice in voices
        ]
        return bool(min(copies) > _GETS_IN * sum(copies))

    def report_voices(self, name: str) -> None:
        kept = self.for_each(
            lambda at: sum(each.speech_s for each in self.screened(at, self.speech[at], [], adds=False))
        )
        whole = [each[0].speech_s for each in self.speech.values()]
        report(f"{name}: one person refused", _percent([each == 0 for each in kept]))
        report(
            f"{name}: one person cut short", _percent([0 < a < b for a, b in zip(kept, whole, strict=True)])
        )
        for share, takes in ((0.5, 2), (0.25, 1)):
            both = self.for_each(lambda at: [self._lets_both_in(at, share, take) for take in range(takes)])  # noqa: B023
            report(
                f"{name}: a second person with {share:.0%} of the turns gets in",
                _percent(np.ravel(both).tolist()),
            )

    def report_additions(self, name: str) -> None:
        def stores(at: int) -> list[list[list[bool]]]:
            callers = [(at, take) for take in range(_TAKES)] + [
                (self.other(at, take), take) for take in range(_TAKES)
            ]
            speech = [self.heard(self.dev[who].tests[take]) for who, take in callers]
            return [
                np.reshape(
                    [bool(self.screened(at, each, members, adds=True)) for each in speech], (2, -1)
                ).tolist()
                for members in ([at], list(self.known))
            ]

        stored = np.array(self.for_each(stores))  # [speakers, banks, whether a stranger, takes]
        for bank, label in enumerate(("alone", "among all")):
            report(
                f"{name}, {label}: an honest addition refused",
                _percent((~stored[:, bank, 0]).ravel().tolist()),
            )
            report(
                f"{name}, {label}: a stranger's addition stored",
                _percent(stored[:, bank, 1].ravel().tolist()),
            )

    def report_duplicates(self, name: str) -> None:
        def matches(at: int) -> list[str]:
            speech, model = self.heard(*self.dev[at].tests[:2]), self.models[at % FOLDS]
            voiceprint = model.enrol([each.recording for each in speech])
            gallery = Gallery([*map(str, self.known), "twin"], np.append(self.voiceprints, voiceprint))
            examiner, scorer = (
                Examiner(model, gallery, self.folds[0], None),
                Scorer(model, gallery, self.folds[0]),
            )
            return [each.speaker for each in find_matches("twin", speech, examiner, scorer)]

        found = dict(zip(map(str, self.known), self.for_each(matches), strict=True))
        report(f"{name}: a duplicate found", _percent([at in names for at, names in found.items()]))
        report(
            f"{name}: a false match too", _percent([bool(set(names) - {at}) for at, names in found.items()])
        )

    def report_quality(self, name: str) -> None:
        def grade_and_accepts(at: int) -> tuple[str, int]:
            examiner, speech = self.examiner(at, list(self.known)), self.speech[at]
            quality = measure_quality(str(at), [each.clip for each in speech], speech, examiner)
            calls = [self.channel(each) for each in self.dev[at].tests[:5]]
            reports = recognise(
                calls, Scorer(examiner.model, examiner.gallery, self.folds[0]), claim=Claim(str(at))
            )
            return quality.grade if quality else "", sum(
                each.verification.decision == "accept" for each in reports
            )

        found = self.for_each(grade_and_accepts)
        for grade, count in sorted(Counter(grade for grade, _ in found).items()):
            accepts = np.array([each for its, each in found if its == grade])
            figures = (
                f"{count} speakers, {accepts.mean() / 5:.0%} of calls accepted, {sum(accepts == 0)} never"
            )
            report(f"{name}: quality {grade}", figures)


def run(material: Material) -> None:
    dev, noises = read_dev(material.corpus), read_audio(material.corpus / "dev/noise")

    def in_noise(samples: Floats) -> Recording:
        random = np.random.default_rng(np.abs(samples).argmax())
        noise = degrade.looped(noises[random.integers(len(noises))], len(samples), random)
        return _by_phone(degrade.add_noise(samples, WIDE_RATE, noise, 8))

    channels: dict[str, Channel] = {
        "clean": lambda each: Recording(each, WIDE_RATE),
        "phone": _by_phone,
        "noisy phone": in_noise,
    }
    for recogniser in ["adapted", *["fused"] * bool(material.neural_model)]:
        for label, channel in channels.items():
            trials, name = Trials(dev, fold_settings(material, recogniser), channel), f"{recogniser}, {label}"
            if channel is not in_noise:
                trials.report_voices(name)
                trials.report_additions(name)
                trials.report_duplicates(name)
            trials.report_quality(name)
