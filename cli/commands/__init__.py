"""The commands' arguments and help. Each imports its work only when run, so that --help is quick."""

from . import bank, daemon, files, research

__all__ = ["bank", "daemon", "files", "research"]
