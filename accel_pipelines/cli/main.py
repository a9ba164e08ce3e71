"""Chooses the command, and turns errors into messages and exit codes."""

import errno
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from typing import Any

from accel_pipelines.cli.exit_codes import ExitCode
from accel_pipelines.cli.interrupts import MESSAGE, CtrlC
from accel_pipelines.common.imports import making_lasting_objects
from accel_pipelines.common.log_filters import logging_only
from accel_pipelines.common.wording import FrontEnd, speaking_as
from accel_pipelines.errors import BadRowError, EndpointError, ResumeError

_FAULTS_OF_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


def main(argv: Sequence[str] | None = None) -> int:
    with CtrlC(until_exit=argv is None) as ctrl_c, speaking_as(FrontEnd.COMMAND):
        try:
            return _run(argv, ctrl_c)
        except BaseException as error:
            # Libraries wrap an interrupt in errors of their own.
            if ctrl_c.was_pressed or isinstance(error, KeyboardInterrupt):
                sys.stderr.write(MESSAGE)
                return ExitCode.INTERRUPTED
            if isinstance(error, BrokenPipeError):  # As after `| head`. Exiting would report it.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return ExitCode.CLOSED_PIPE
            if not isinstance(error, OSError | ValueError | FloatingPointError):
                raise
            print(f"accel-pipelines: {error}", file=sys.stderr)
            return _exit_code(error)


def _run(argv: Sequence[str] | None, ctrl_c: CtrlC) -> int:
    # Imported only now, when Ctrl-C is taken care of.
    from accel_pipelines.cli.parser import make_parser
    from accel_pipelines.common.resources import collecting_seldom

    for stream in sys.stdout, sys.stderr:  # On Windows, a redirected one has a small code page.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = make_parser().parse_args(argv)
    with making_lasting_objects():
        command = import_module(f"accel_pipelines.cli.{arguments.command}")
    ctrl_c.unwinds = True
    with (
        warnings.catch_warnings(),
        _hub_access(arguments),
        collecting_seldom(),
        _notices(arguments),
    ):
        warnings.showwarning = _show_warning
        code = int(command.run(arguments))
    print(end="", flush=True)  # A closed pipe shows here, and not as Python exits.
    return code


def _notices(arguments: object) -> AbstractContextManager[None]:
    """Ours tell of a long wait, as for compiling, and so are progress. transformers 4 names the
    device of each pipeline, which the user never built."""
    ours, theirs = map(logging.getLogger, ["accel_pipelines", "transformers.pipelines.base"])

    def is_news(record: logging.LogRecord) -> bool:
        is_wanted = record.name != ours.name or getattr(arguments, "progress", True)
        return is_wanted and not record.getMessage().startswith("Device set to use")

    return logging_only(is_news, [ours, theirs])


@contextmanager
def _hub_access(arguments: object) -> Iterator[None]:
    if not getattr(arguments, "offline", False):
        yield
        return
    from unittest.mock import patch

    from accel_pipelines.weights.hub import offline

    with offline(), patch.dict(os.environ, HF_HUB_OFFLINE="1"):  # The second is for subprocesses.
        yield


def _show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    print(f"accel-pipelines: warning: {message}", file=sys.stderr)


def _exit_code(error: Exception) -> int:
    if isinstance(error, BadRowError):
        return ExitCode.BAD_ROW
    if isinstance(error, ResumeError):
        return ExitCode.CANNOT_RESUME
    of_the_disk = getattr(error, "errno", None) in _FAULTS_OF_THE_DISK
    failed = of_the_disk or isinstance(
        error, ChildProcessError | EndpointError | FloatingPointError
    )
    return ExitCode.FAILED if failed else ExitCode.WRONG_INPUT
