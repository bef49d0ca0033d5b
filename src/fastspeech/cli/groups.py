"""The command line: arguments and printing only."""

import os
import sys
from importlib import import_module

import click

from fastspeech import __version__
from fastspeech.cli import console
from fastspeech.errors import FastspeechError


class LazyGroup(click.Group):
    """Imports a command only when it is asked for. `homes` gives each as "module.function"."""

    def __init__(self, name: str, help: str, homes: dict[str, str]) -> None:
        super().__init__(name, help=help, context_settings={"help_option_names": ["-h", "--help"]})
        self.homes = homes

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.homes)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.homes:
            return None
        module, function = self.homes[cmd_name].split(".")
        return getattr(import_module(f"fastspeech.cli.{module}"), function)


class _Program(LazyGroup):
    """Turns whatever ends a command early into one line and an exit status."""

    def invoke(self, ctx: click.Context) -> None:
        try:
            with console.attached():
                super().invoke(ctx)
        except BrokenPipeError:
            # Otherwise Python complains as it flushes standard output on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(141)
        except KeyboardInterrupt:
            console.note("Interrupted.")
            ctx.exit(130)
        except MemoryError:
            console.error("Out of memory. Use fewer or shorter recordings, or fewer --jobs.")
            ctx.exit(1)
        except (FastspeechError, OSError) as error:
            console.error(error)
            ctx.exit(1)


train = LazyGroup(
    "train",
    "Learn a model from recordings.",
    {"words": "words.train", "segmenter": "segmentation.train", "aligner": "alignment.train"},
)
reproduce = LazyGroup(
    "reproduce",
    "Run a paper's experiment and print its tables.",
    {"words": "words.reproduce", "segmentation": "segmentation.reproduce"},
)
main = _Program(
    "fastspeech",
    """Recognise spoken words and place phone boundaries from a few recordings.

    Start with `fastspeech demo`. INPUT is any mix of audio files, folders and CSV manifests.""",
    {
        "demo": "demo.demo",
        "features": "features.features",
        "train": "groups.train",
        "recognize": "words.recognize",
        "listen": "words.listen",
        "segment": "segmentation.segment",
        "align": "alignment.align",
        "evaluate": "models.evaluate",
        "reproduce": "groups.reproduce",
        "plot": "plot.plot",
        "info": "models.info",
    },
)
click.version_option(__version__, prog_name="fastspeech")(main)
