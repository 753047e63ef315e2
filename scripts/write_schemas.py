"""Writes docs/schemas/ from the message classes. A test fails when they are out of date."""

import json
from pathlib import Path

from speakerd.config import messages

FOLDER = Path(__file__).parents[1] / "docs/schemas"

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for kind in messages.PUBLIC:
        text = json.dumps(messages.json_schema(kind), indent=2) + "\n"
        (FOLDER / f"{kind.__name__.lower()}.json").write_text(text)
