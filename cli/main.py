"""The entry point."""

import io
import logging
import os
import sys
from importlib import import_module

import click

from ..config.errors import SpeakerdError, printable
from .options import speakerd

# Importing a group registers its commands. Each imports its work lazily, so that --help is quick.
for group in ("bank", "daemon", "files", "model", "research"):
    import_module(f".{group}.commands", __package__)


def main() -> None:
    # Our products are small: more threads would only spin. Set before numpy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # These log tracebacks for failures that we report ourselves, in one line.
    for library in ("amqtt", "mqtt", "transitions", "psycopg", "matplotlib"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale cannot show is no failure
    try:
        sys.exit(speakerd.main(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.ClickException as error:
        click.echo(f"speakerd: {printable(error.format_message())} (see --help)", err=True)
    except (SpeakerdError, OSError) as error:
        click.echo(f"speakerd: {printable(str(error))}", err=True)
    except click.Abort:
        sys.exit(130)
    sys.exit(2)
