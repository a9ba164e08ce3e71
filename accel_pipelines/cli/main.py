"""Chooses the command, and turns errors into messages and exit codes."""

import errno
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from accel_pipelines.cli.parser import make_parser
from accel_pipelines.common.imports import making_lasting_objects
from accel_pipelines.errors import BadRowError, ResumeError

_FAILED, _WRONG_INPUT, _BAD_ROW, _CANNOT_RESUME = 1, 2, 3, 4
_INTERRUPTED, _CLOSED_PIPE = 130, 141  # as a shell reports those signals
_FAULTS_OF_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(argv)
    try:
        with making_lasting_objects():
            command = import_module(f"accel_pipelines.cli.{arguments.command}")
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return int(command.run(arguments))
    except BrokenPipeError:  # As after `| head`. Python would report it again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE
    except (OSError, ValueError, FloatingPointError) as error:
        print(f"accel-pipelines: {error}", file=sys.stderr)
        return _exit_code(error)
    except KeyboardInterrupt:
        print("\naccel-pipelines: interrupted", file=sys.stderr)
        return _INTERRUPTED


def _show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    print(f"accel-pipelines: warning: {message}", file=sys.stderr)


def _exit_code(error: Exception) -> int:
    if isinstance(error, BadRowError):
        return _BAD_ROW
    if isinstance(error, ResumeError):
        return _CANNOT_RESUME
    of_the_disk = getattr(error, "errno", None) in _FAULTS_OF_THE_DISK
    failed = of_the_disk or isinstance(error, ChildProcessError | FloatingPointError)
    return _FAILED if failed else _WRONG_INPUT
