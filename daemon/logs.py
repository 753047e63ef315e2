"""Logging: a line each, with journald's priorities, and never a flood."""

import logging
import os
import time

_LINES, _WINDOW_S = 60, 10.0
_PRIORITIES = {logging.INFO: 6, logging.WARNING: 4}


class _Handler(logging.StreamHandler):  # type: ignore[type-arg]
    def __init__(self) -> None:
        super().__init__()
        self._is_journal = "JOURNAL_STREAM" in os.environ
        self._lines, self._window_end = 0, 0.0

    def format(self, record: logging.LogRecord) -> str:
        prefix = f"<{_PRIORITIES.get(record.levelno, 3)}>" if self._is_journal else "speakerd: "
        return prefix + super().format(record)

    def _note(self, text: str) -> None:
        super().emit(logging.makeLogRecord({"msg": text, "levelno": logging.WARNING}))

    def emit(self, record: logging.LogRecord) -> None:
        if time.monotonic() > self._window_end:
            if self._lines > _LINES:
                self._note(f"{self._lines - _LINES} lines were left out")
            self._lines, self._window_end = 0, time.monotonic() + _WINDOW_S
        self._lines += 1
        if self._lines <= _LINES:
            super().emit(record)
        elif self._lines == _LINES + 1:
            self._note(f"too many lines; quiet for up to {_WINDOW_S:.0f} s")


def set_up_logging() -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[_Handler()])
