"""The bank calibrates itself: real sites, tenants, and the traps."""

import shutil

import numpy as np
import pytest

from speakerd import Bank
from speakerd.config.settings import Settings
from speakerd.dsp import degrade
from speakerd.dsp.audio.files import Recording, read_recording
from speakerd.models.bank.store import Store
from speakerd.models.scoring.gallery import Gallery
from speakerd.models.scoring.model import RECOGNISERS, load_model
from speakerd.models.scoring.scorer import Scorer
from speakerd.models.streaming.files import recognise
from speakerd.models.training.corpus import read_audio
from support.speech import VOICES, synthetic


@pytest.fixture(scope="module", params=["gmm", "fused"])
def studio(request, corpus, tmp_path_factory):
    """Actors in one room, who all say the same two sentences."""
    network = request.getfixturevalue("neural_model") if request.param == "fused" else None
    site = corpus / "sites/studio"
    with Bank(tmp_path_factory.mktemp("studio") / "bank", neural_model=network) as bank:
        list(bank.enroll_all({each.name: [each] for each in sorted((site / "enrol").iterdir())}))
        files = sorted((site / "tests").iterdir())[:: 2 if network else 1]
        return bank.scorer(), [(file.name.split(".")[0], read_recording(file)) for file in files]


@pytest.mark.slow
def test_the_limits_hold_in_a_real_room_with_the_same_words_for_any_size_of_bank(studio, monkeypatch):
    everyone, tests = studio
    if embedder := everyone.model.embedder:  # it would hear the same audio again for each bank
        embed, embedded = embedder.embed, {}

        def embed_once(recordings):
            key = b"".join(each.samples.tobytes() for each in recordings)
            return embedded[key] if key in embedded else embedded.setdefault(key, embed(recordings))

        monkeypatch.setattr(embedder, "embed", embed_once)
    for size in (16, 4, 2, 1):
        false, named, true = [], [], []
        for start in range(0, 16, size):
            members = slice(start, start + size)
            gallery = Gallery(everyone.gallery.speakers[members], everyone.gallery.voiceprints[members])
            calls = [
                each
                for at, each in enumerate(tests)
                if each[0] in gallery.speakers or (at + start) % 8 < 2 * size
            ]
            scorer = Scorer(everyone.model, gallery, everyone.settings)
            for (who, _), report in zip(
                calls, recognise([each for _, each in calls], scorer, every_claim=True), strict=True
            ):
                is_own = np.array(gallery.speakers) == who
                false += report.claims.accepted[~is_own].tolist()
                true += report.claims.verified[is_own].tolist()
                named += [bool(report.named)] * (not is_own.any())
        assert (
            np.mean(false) <= 0.01,
            np.mean(named) <= 0.05,
            np.mean(true) > (0.3 if size > 1 else 0.1),
        ) == (True,) * 3, (
            size,
            *map(np.mean, (false, named, true)),
        )


@pytest.mark.parametrize("recogniser", RECOGNISERS)
def test_a_tenants_scores_depend_on_its_own_speakers_and_on_nobody_elses(bank, recogniser):
    voice = synthetic("rms")
    with Bank(bank, recogniser=recogniser, feed={"file": {"group": "acme"}}) as opened, Store(bank) as store:

        def answer():
            found = opened.verify("awb", voice.samples, rate=voice.rate)
            return found.score, found.threshold

        store.set_membership("acme", ["awb", "rms"], is_member=True)
        before = answer()
        opened.forget("slt")
        opened.enroll("outsider", VOICES / "rms-call.opus")
        assert answer() == pytest.approx(before, abs=2e-3)
        opened.forget("rms")
        assert answer()[1] != pytest.approx(before[1], abs=0.1)


def test_one_person_under_two_ids_can_still_claim_either(real_bank, people, tmp_path):
    twin, call = people.reads_on("bob"), people.says("bob")
    with Bank(shutil.copy(real_bank, tmp_path)) as bank:
        assert [each.speaker for each in bank.enroll("twin", twin).matches] == ["bob"]
        assert [bank.verify(name, call.samples, rate=call.rate).decision for name in ("bob", "twin")] == [
            "accept"
        ] * 2
        found = bank.identify(call.samples, rate=call.rate)
    assert {found.candidate, found.runner_up.speaker} == {"bob", "twin"}


@pytest.mark.parametrize("is_fused", [True, False])
@pytest.mark.slow
def test_a_few_who_enrolled_at_one_spot_are_safe_among_many_clean_enrolments(request, corpus, is_fused):
    settings = Settings(neural_model=request.getfixturevalue("neural_model") if is_fused else None)
    model, folders = load_model(settings), sorted(corpus.glob("dev/speakers/*"))
    room = read_audio(corpus / "dev/rooms", "air_binaural")[8]

    def heard(folder, name, is_in_room=True):
        (samples,) = read_audio(folder, name)
        return Recording(degrade.convolve(samples, room) if is_in_room else samples, 16000)

    voiceprints = np.stack(
        [model.enrol([heard(each, "enrol", at < 4)]) for at, each in enumerate(folders[:20])]
    )
    scorer = Scorer(model, Gallery([each.name for each in folders[:20]], voiceprints), settings)
    visitors = [heard(each, f"test-{take}") for each in folders[20:] for take in range(5)]
    assert (
        np.mean([each.claims.accepted[:4] for each in recognise(visitors, scorer, every_claim=True)]) <= 0.01
    )
