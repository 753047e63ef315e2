"""The commands' arguments and help. Each imports its work lazily, so that --help is quick."""

from . import bank, daemon, files, research

__all__ = ["bank", "daemon", "files", "research"]
