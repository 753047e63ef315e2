"""`speakerd calibrate`."""

from pathlib import Path

from ...config.errors import SpeakerdError
from ...config.settings import Settings
from ...config.topics import check_level
from ...evaluation.datasets import from_folders
from ...evaluation.results import FIGURES
from ...evaluation.site import fit_site
from ...evaluation.trials import Degradation
from ...models.bank.history import Actor
from ...models.bank.store import Store
from ...models.scoring.gallery import ALL_FEEDS
from ...models.scoring.model import load_model
from ...models.scoring.opt_outs import opt_out_digest
from ..opening import INTERFACE
from ..terminal import say, say_table
from .evaluate import figure_cells, make_bench, say_limits_broken


def _scope(feed: str | None) -> tuple[str, str]:
    return (ALL_FEEDS, "all feeds") if feed is None else (check_level(feed, "a feed"), f"the feed {feed}")


def calibrate_site(folder: Path, feed: str | None, channel: int | None, settings: Settings) -> int:
    (key, scope), dataset = _scope(feed), from_folders(folder)
    bench, faults = make_bench(settings, channel, Degradation())
    with Store(settings.bank, Actor(INTERFACE, settings.history_days), create=True) as bank:
        opt_outs = bank.opt_outs()
        if barred := sorted({name for name in dataset.people.values() if opt_out_digest(name) in opt_outs}):
            raise SpeakerdError(f"{barred[0]!r} has opted out; take their recordings out of {folder}")
        fitted = fit_site(dataset, bench)
        before, after = (each.summary(settings)["figures"] for each in (fitted.before, fitted.after))
        say("On held-out speakers: each half, with the calibration fitted on the other.")
        rows = [
            [FIGURES[name][0], *figure_cells(name, each), *figure_cells(name, after[name])]
            for name, each in before.items()
            if each
        ]
        say_table(["", "before", "95% interval", "after", "95% interval"], rows)
        say_limits_broken(before, " before")
        say_limits_broken(after, " after")
        if after["false_accept"]["value"] > max(before["false_accept"]["value"], settings.false_accept_rate):
            raise SpeakerdError(
                "nothing was stored, since it would accept too many impostors; add more speakers"
            )
        bank.set_site(bench.model.id, key, fitted.site)
    say(f"stored for {scope}, with a cohort of {len(fitted.site.cohort)} voiceprints; --undo removes it")
    return 2 if faults else 0


def undo_calibration(feed: str | None, settings: Settings) -> int:
    (key, scope), model = _scope(feed), load_model(settings)
    with Store(settings.bank, Actor(INTERFACE, settings.history_days)) as bank:
        if key not in bank.cache.sites(model.id):
            raise SpeakerdError(f"this model has no calibration for {scope}")
        bank.set_site(model.id, key, None)
        bank.database.erase_deleted()
    say(f"removed the calibration for {scope}")
    return 0
