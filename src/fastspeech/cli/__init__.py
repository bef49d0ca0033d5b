"""The command line: arguments and printing only."""

from fastspeech.cli.groups import main

__all__ = ["main"]
