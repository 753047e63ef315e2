"""The error that users see, and the wording of what they read."""

from typing import Self


class SpeakerdError(Exception):
    """A bad message, file or setting. Its text is one line that names the cause."""

    cause = "bad_input"  # the same in one word, for programs

    def __init__(self, text: str, *, cause: str | None = None) -> None:
        super().__init__(text)
        self.cause = cause or self.cause

    def within(self, context: str) -> Self:
        return type(self)(f"{context}: {self}", cause=self.cause)


class UnavailableError(SpeakerdError):
    """Something outside is not there now, and may be later."""

    cause = "unavailable"


class NotFoundError(SpeakerdError):
    """There is no such speaker, clip or stream."""

    cause = "not_found"


class TooLargeError(SpeakerdError):
    """Input is past a stated limit."""

    cause = "too_large"


class RefusedError(SpeakerdError):
    """The request is understood, and is not safe or not allowed. Nothing was changed."""

    cause = "refused"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """Escape what a terminal or a log would act on."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
