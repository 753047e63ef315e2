"""The error that users see, and the wording of what they read."""


class SpeakerdError(Exception):
    """A bad message, file or setting. Its text is one line that names the cause."""


class UnavailableError(SpeakerdError):
    """Something outside is not there now, and may be later."""


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """Escape what a terminal or a log would act on."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
