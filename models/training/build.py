"""`speakerd train`: every stage, in order. Each piece of work has its own seed, so threads change nothing."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ...config.settings import DEFAULT_CONDITIONS_DB, Settings
from ...dsp import degrade
from ...dsp.audio.files import Recording
from ...dsp.clips import speech_chunks
from ...dsp.degrade import Random
from ...dsp.gate import Gate
from ...dsp.network import Network
from ...dsp.types import NARROW_RATE, WIDE_RATE, Floats
from ..parallel import Track, in_parallel
from ..recognisers import covariance, multicondition
from ..recognisers.adapted.recogniser import within
from ..recognisers.adapted.statistics import Extractor
from ..recognisers.adapted.supervector import Space
from ..recognisers.channel_meter import ChannelMeter
from ..recognisers.gaussians import fit_mixture
from ..recognisers.interface import Arrays
from ..recognisers.maker import VoiceprintMaker
from ..scoring.model import RECOGNISERS, load_maker, save_arrays
from ..scoring.neural_model import NeuralModel
from .adapted import fit_back_ends, record_takes
from .augmentation import SPEEDS, Augmenter
from .calibration import AllTrials, Kind, fit_calibration
from .channel_meter import Band, Group, fit_ambience, fit_meter
from .corpus import Corpus, DevSpeaker, read_dev
from .descent import Steps
from .enhancer import fit_enhancer, make_pairs, mean_spectrum
from .gate import block_examples, chunk_examples, fit_judge
from .trials import real_site, simulated_site, unshared_trials

_BACKGROUND_GAUSSIANS = 64
_LEAST_GROUPS, _LEAST_SITES = 20, 6
_SPHERICITY_COHORT = 110  # few enough to be stored in full precision, which inverting them needs


class Builder:
    def __init__(self, corpus: Corpus, seed: int, effort: float, track: Track) -> None:
        """`effort` scales the amount of synthetic data and the number of steps."""
        self._corpus, self._seed, self._effort, self._track = corpus, seed, effort, track
        self._augmenter = Augmenter(corpus, self._random("scenes"), self._scaled(100))
        speakers = list(zip(corpus.speakers, corpus.is_typical, strict=True))
        self._sessions = [(session, is_typical) for sessions, is_typical in speakers for session in sessions]
        self._typical = [session for session, is_typical in self._sessions if is_typical]

    def _scaled(self, count: int) -> int:
        return max(1, round(count * self._effort))

    def _random(self, stage: str, index: int = 0) -> Random:
        """A stage's name seeds it, so renaming one changes the model that it builds."""
        return np.random.default_rng([self._seed, index, *stage.encode()])

    def _each[T](self, stage: str, work: Callable[[Any, Random], T], items: Sequence[Any]) -> list[T]:
        def seeded(index: int) -> T:
            return work(items[index], self._random(stage, index))

        return list(in_parallel(seeded, range(len(items)), stage, self._track))

    def _steps(self, stage: str, count: int) -> Steps:
        steps = self._scaled(count)
        return self._track(range(1, steps + 1), stage, steps), steps

    def gate(self) -> Gate:
        corpus, augmenter, random = self._corpus, self._augmenter, self._random("gate")
        examples = self._each(
            "gate: scenes", lambda _, r: block_examples(corpus, augmenter, r), range(self._scaled(20000))
        )
        blocks = fit_judge(examples, (128, 64, 32), self._steps("gate: blocks", 12000), random)
        return self._with_chunk_judge(blocks)

    def _with_chunk_judge(self, blocks: Network) -> Gate:
        corpus, augmenter, random = self._corpus, self._augmenter, self._random("leaks")
        examples = self._each(
            "gate: leaks",
            lambda _, r: chunk_examples(corpus, augmenter, blocks, r),
            range(self._scaled(16000)),
        )
        return Gate(blocks, fit_judge(examples, (64, 32), self._steps("gate: chunks", 700), random))

    def prior(self, gate: Gate) -> Floats:
        return mean_spectrum(self._typical, gate)

    def multicondition(self, gate: Gate, prior: Floats) -> Arrays:
        def features(session: Floats, random: Random) -> Floats:
            snr_db = random.choice(DEFAULT_CONDITIONS_DB)
            samples = multicondition.in_condition(
                Recording(session[: 15 * WIDE_RATE], WIDE_RATE), snr_db, random
            )
            return multicondition.speech_features(speech_chunks(samples, WIDE_RATE, gate), prior)

        pooled = np.concatenate(self._each("multicondition: background", features, self._typical))
        return {"prior": prior, "background": fit_mixture(pooled, _BACKGROUND_GAUSSIANS, 40, 0.02)}

    def sphericity(self, gate: Gate) -> Arrays:
        """The cohort: each typical voice on a line and in the wide band, half of them augmented."""
        gate = replace(gate, keeps_lags=True)

        def moments(session: Floats, random: Random) -> list[list[Floats]]:
            heard = [(degrade.telephone(session, WIDE_RATE), NARROW_RATE), (session, WIDE_RATE)]
            if random.random() < 0.5:
                heard = [
                    self._augmenter.hear(session, random, by_phone=by_phone) for by_phone in (True, False)
                ]
            bands = [speech_chunks(*each, gate) for each in heard]
            return [[covariance.moments(each, acw=acw).sum(0) for each in bands] for acw in (False, True)]

        cohort = np.array(
            self._each("sphericity: cohort", moments, self._typical[:_SPHERICITY_COHORT])
        ).transpose(1, 2, 0, 3, 4)
        plain, acw = cohort[:, :, (cohort[..., 0, 0] >= 400).all((0, 1))]
        return {"lpcc": plain, "acw": acw}

    def enhancer(self, gate: Gate, prior: Floats) -> Arrays:
        pairs = self._each(
            "adapted: noisy and clean pairs",
            lambda each, r: make_pairs(
                each[0], self._augmenter, gate, prior, self._scaled(7 if each[1] else 2), r
            ),
            self._sessions,
        )
        steps = self._steps("adapted: enhancer", 22000)
        network = fit_enhancer([each for each in pairs if each], steps, self._random("enhancer"))
        return {"prior": prior} | network.to_arrays("enhancer")

    def back_ends(self, gate: Gate, enhancer: Arrays) -> Arrays:
        voices = [
            (np.concatenate(sessions), speed, is_typical)
            for sessions, is_typical in zip(self._corpus.speakers, self._corpus.is_typical, strict=True)
            for speed in (SPEEDS if is_typical else SPEEDS[:1])
        ]
        takes = self._each(
            "adapted: back ends",
            lambda each, r: record_takes(each[0], each[1], self._augmenter, gate, r),
            voices,
        )
        in_cohort = np.array(
            [is_typical for (_, _, is_typical), each in zip(voices, takes, strict=True) if each]
        )
        return fit_back_ends([each for each in takes if each], in_cohort, enhancer)

    def channels(self, gate: Gate, adapted: Arrays) -> tuple[ChannelMeter, Arrays]:
        """The meter, and the last of `adapted`'s arrays."""

        def hear(name: str) -> list[Group]:
            band = Band(gate, Extractor(adapted), Space(**within(adapted, f"{name}.")), name == "narrow")
            groups = self._each(
                f"places: {name}",
                lambda _, r: band.hear_group(self._corpus, self._augmenter, r),
                range(max(self._scaled(2000), _LEAST_GROUPS)),
            )
            return [each for each in groups if each]

        bands = {name: hear(name) for name in ("narrow", "wide")}
        axes = {f"{name}.ambience_axes": fit_ambience(groups) for name, groups in bands.items()}
        return ChannelMeter(*map(fit_meter, bands.values())), axes

    def occupancy(self, gate: Gate, adapted: Arrays) -> Arrays:
        """Each Gaussian's share of typical speech, half of it by telephone."""
        extractor = Extractor(adapted)

        def shares(session: Floats, random: Random) -> Floats:
            heard = (
                (degrade.telephone(session, WIDE_RATE), NARROW_RATE)
                if random.random() < 0.5
                else (session, WIDE_RATE)
            )
            return extractor.occupancy(extractor(speech_chunks(*heard, gate)).sum(0, keepdims=True))

        return {"occupancy": np.concatenate(self._each("adapted: occupancy", shares, self._typical)).mean(0)}

    def trials(self, maker: VoiceprintMaker, dev: Sequence[DevSpeaker]) -> AllTrials:
        corpus, augmenter, name = self._corpus, self._augmenter, maker.id.rpartition("-")[0]
        unshared, pairs = unshared_trials(
            dev,
            augmenter,
            maker,
            lambda work, items: self._each(f"{name}: calibration", lambda each, _: work(each), items),
        )
        simulated = self._each(
            f"{name}: simulated sites",
            lambda _, r: simulated_site(dev, augmenter, maker, r),
            range(max(self._scaled(40), _LEAST_SITES)),
        )
        sets = defaultdict[str, list[Floats]](list)
        for sessions, source, is_typical in zip(corpus.speakers, corpus.sets, corpus.is_typical, strict=True):
            if not is_typical:
                sets[source].append(np.concatenate(sessions))
        real = self._each(
            f"{name}: real sites",
            lambda each, _: real_site(each[0], maker, by_phone=each[1]),
            list(product(sets.values(), (False, True))),
        )
        return AllTrials(unshared, pairs, [each for each in simulated + real if each])


def calibrations(
    folder: Path, name: str, network: NeuralModel | None
) -> tuple[VoiceprintMaker, dict[str, Kind]]:
    """The recogniser as it was saved, since saving rounds it, and the calibrations that its trials give."""
    settings = Settings.model_construct().model_copy(update={"model": folder, "recogniser": name})
    if network and name == "adapted":
        return load_maker(settings, network), {name: "gmm", "fused": "fused", "neural": "neural"}
    return load_maker(settings, None), {name: "gmm"}


def build_model(
    corpus: Path, folder: Path, network: NeuralModel | None, seed: int, effort: float, track: Track
) -> None:
    dev = read_dev(corpus)
    builder = Builder(Corpus.read(corpus), seed, effort, track)
    gate = builder.gate()
    prior = builder.prior(gate)
    enhancer = builder.enhancer(gate, prior)
    save_arrays(folder, "gate", gate.to_arrays())
    adapted = enhancer | builder.back_ends(gate, enhancer)
    meter, ambience = builder.channels(gate, adapted)
    save_arrays(folder, "adapted", adapted | ambience | builder.occupancy(gate, adapted))
    save_arrays(folder, "place", meter.to_arrays())
    save_arrays(folder, "multicondition", builder.multicondition(gate, prior))
    save_arrays(folder, "sphericity", builder.sphericity(gate))
    for name in RECOGNISERS:
        maker, kinds = calibrations(folder, name, network)
        trials = builder.trials(maker, dev)
        for file, kind in kinds.items():
            (folder / f"{file}.json").write_text(fit_calibration(trials, np.arange(len(dev)), kind).to_json())
