"""Arguments in, text out. Each command imports what it needs, so that `--help` is quick."""

import time

STARTED_AT = time.monotonic()  # the budget covers the imports too


def main() -> None:
    """The `sweeper` program."""
    from sweeper.cli.app import run_app

    run_app()
