"""Text files, in whichever encoding people saved them."""

from pathlib import Path

import webencodings

from .errors import SpeakerdError

_MAX_BYTES = 256 << 20


def read_text(path: Path, what: str) -> str:
    """UTF-8, or what a byte-order mark says. Line ends come back as \\n."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise SpeakerdError(f"{path} is over the limit of {_MAX_BYTES >> 20} MB")
        text: str = webencodings.decode(data, "utf-8", "strict")[0]
    except OSError as error:
        raise SpeakerdError(f"cannot read {what} in {path}: {error.strerror}") from error
    except UnicodeError:
        raise SpeakerdError(f"cannot read {what} in {path}: save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
