"""The bank's cache of voiceprints: making them from the stored speech, and loading them as a gallery."""

from collections.abc import Sequence

import numpy as np

from ...config.errors import SpeakerdError
from ...config.settings import Settings
from ...dsp.fingerprint import fingerprint_of
from ..parallel import Track, in_parallel, untracked
from ..scoring.gallery import Gallery
from ..scoring.model import Model
from ..scoring.scorer import Scorer
from ..scoring.site import Site
from .clip import LEAST_SPEECH_S, Clip, total_s
from .kept_calls import follow_calls
from .store import Store


def _cached_form(clips: Sequence[Clip], model: Model) -> bytes:
    """The fingerprint follows the voiceprint, so that nobody can be accepted before it is there."""
    recordings = [clip.recording() for clip in clips]
    return model.enrol(recordings).tobytes() + fingerprint_of(recordings)


def voiceprints_for(clips: Sequence[Clip], model: Model) -> dict[str, bytes]:
    """To store with these clips: none while they are too little."""
    return {model.id: _cached_form(clips, model)} if total_s(clips) >= LEAST_SPEECH_S else {}


def remake_voiceprint(store: Store, model: Model, speaker: str) -> None:
    if total_s(clips := store.clips(speaker)) >= LEAST_SPEECH_S:  # they may have been forgotten meanwhile
        try:
            voiceprint = _cached_form(clips, model)
        except SpeakerdError as error:
            raise SpeakerdError(f"{speaker}: {error}") from error
        store.cache_voiceprint(speaker, model.id, voiceprint, clips)


def remake_voiceprints(store: Store, model: Model, speakers: Sequence[str], track: Track) -> None:
    list(
        in_parallel(lambda each: remake_voiceprint(store, model, each), speakers, "making voiceprints", track)
    )


def read_gallery(store: Store, model: Model, former: Gallery | None = None) -> Gallery:
    """Only what has changed since `former` is fetched."""
    layout = model.voiceprint
    with store.database.transaction(write=False):
        checksums, stored_sites = store.cache.checksums(model.id), store.cache.sites(model.id)
        speakers = sorted(checksums)
        cohorts = [data for site in stored_sites.values() for data in site.cohort.values()]
        rows = np.empty((len(speakers) + len(cohorts), layout.itemsize), np.uint8)
        known = former.rows_unchanged(checksums) if former else {}
        fingerprints = {}
        try:
            for row, speaker in zip(rows, speakers, strict=False):
                if former and speaker in known:
                    row[:] = former.voiceprints[known[speaker], None].view(np.uint8)
                    fingerprints[speaker] = former.fingerprints[speaker]
                else:
                    cached = store.cache.voiceprint(speaker, model.id)
                    row[:], fingerprints[speaker] = (
                        np.frombuffer(cached, np.uint8, len(row)),
                        cached[len(row) :],
                    )
            for row, data in zip(rows[len(speakers) :], cohorts, strict=True):
                row[:] = np.frombuffer(data, np.uint8)
            sites, start = {}, len(speakers)
            for feed, stored in stored_sites.items():
                cohort = {name: row for row, name in enumerate(stored.cohort, start)}
                sites[feed], start = (Site.from_json(stored.fit), cohort), start + len(cohort)
        except (ValueError, TypeError, KeyError) as error:
            raise SpeakerdError(f"{store.name} is damaged; restore it from an export or a backup") from error
        without = [speaker for speaker in store.ids() if speaker not in checksums]
        enrolling = set(filter(store.is_enrolling, without))
        return Gallery(
            speakers,
            rows.view(layout)[:, 0],
            checksums,
            store.groups(),
            sites,
            store.revision(),
            lacking=[speaker for speaker in without if speaker not in enrolling],
            enrolling=enrolling,
            opt_outs=store.opt_outs(),
            people=store.people(),
            fingerprints=fingerprints,
            calls=dict(former.calls) if former else {},
        )


def load_scorer(
    store: Store, model: Model, settings: Settings, track: Track = untracked, former: Gallery | None = None
) -> Scorer:
    """With everyone in the bank, making the voiceprints that this model has not made yet."""
    store.note_use(model.id)
    gallery = read_gallery(store, model, former)
    if gallery.lacking:
        remake_voiceprints(store, model, gallery.lacking, track)
        gallery = read_gallery(store, model, gallery)
    follow_calls(store, gallery.calls, settings.replay_calls, only_latest=False)
    return Scorer(model, gallery, settings)
