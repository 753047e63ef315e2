"""Those who have refused to be enrolled."""

import hashlib
from collections.abc import Collection, Mapping

type OptOuts = Mapping[str, Collection[str]]  # by digest, the groups that each was in


def opt_out_digest(speaker: str) -> str:
    """So that the list of those who opted out cannot simply be read."""
    return hashlib.sha256(f"speakerd opt-out {speaker}".encode()).hexdigest()


def has_opted_out(speaker: str, opt_outs: OptOuts, group: str | None) -> bool:
    """As far as a feed with this group may know: one tenant learns nothing of another's customers."""
    groups = opt_outs.get(opt_out_digest(speaker))
    return groups is not None and (not groups or group is None or group in groups)
