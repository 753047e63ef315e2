"""The names of the parameterisations that `sphericity` can combine."""

from .errors import SpeakerdError

STEPS = ("lpcc3", "cms", "acw", "lw", "bpl", "sigma", "pf")
DEFAULT_FEATURES = "cms+acw"

_SPELLINGS = {"lpcc3..p": "lpcc3", "\N{GREEK SMALL LETTER SIGMA}": "sigma"}


def canonical_features(text: str) -> str:
    """Such as "CMS + ACW". Plain "lpcc" is what they all start from."""
    named = {_SPELLINGS.get(name, name) for name in text.lower().replace("+", " ").replace("-", " ").split()}
    if not named or not named <= {"lpcc", *STEPS}:
        raise SpeakerdError(f"features are lpcc, or any of {', '.join(STEPS)} joined by +, not {text[:40]!r}")
    return "+".join(step for step in STEPS if step in named) or "lpcc"
