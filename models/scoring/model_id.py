"""A model's id, under which the bank caches voiceprints. It changes with anything that could change one.

That includes the code. So that a harmless edit does not cost every site its voiceprints and its calibration,
scripts/pin_voiceprints.py shows that the voiceprints are as before, and records the code's new digest.
"""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
PIN = ROOT / "models/shipped/code.json"

_VOICEPRINT_CODE = (
    "dsp/**/*.py",
    "models/recognisers/**/*.py",
    "models/bank/clip.py",
    "config/features.py",
)


def code_digest() -> str:
    files = sorted(path for pattern in _VOICEPRINT_CODE for path in ROOT.glob(pattern))
    return hashlib.sha256("".join(path.read_text("utf-8") for path in files).encode()).hexdigest()


@cache
def _code_revision() -> str:
    """Names the voiceprints that this code makes. Code that was never pinned is assumed to make new ones."""
    pin, digest = json.loads(PIN.read_text()), code_digest()
    return str(pin["revision"]) if digest == pin["digest"] else digest


def model_id(recogniser: str, files: Iterable[bytes], variant: str) -> str:
    description = f"{variant} {_code_revision()}"
    return f"{recogniser}-{hashlib.sha256(b''.join([*files, description.encode()])).hexdigest()[:12]}"
