"""The error that users see."""


class SpeakerdError(Exception):
    """A bad message, file or setting. Its text is one line that names the cause."""


def printable(text: str) -> str:
    """Escape what a terminal or a log would act on."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
