"""Chooses the command, and turns errors into messages and exit codes."""

import argparse
import signal
import sys
from collections.abc import Sequence

from accel_pipelines.cli import bench, info

_COMMANDS = {"info": info, "bench": bench}
_WRONG_INPUT, _INTERRUPTED = 2, 128 + signal.SIGINT


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="accel-pipelines", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        about = command.__doc__
        command.add_arguments(
            commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        )
    arguments = parser.parse_args(argv)
    try:
        return int(_COMMANDS[arguments.command].run(arguments))
    except (OSError, ValueError) as error:
        print(f"accel-pipelines: {error}", file=sys.stderr)
        return _WRONG_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
