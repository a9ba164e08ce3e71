"""Ctrl-C, without a traceback wherever it lands."""

import os
import signal
import sys
from contextlib import suppress
from typing import Any

from accel_pipelines.cli.exit_codes import ExitCode

MESSAGE = "\naccel-pipelines: interrupted\n"


class CtrlC:
    """It ends the process at once, since inside an extension's import an exception can abort it.

    While `unwinds` is set, the first one raises KeyboardInterrupt, so that work is saved.
    """

    def __init__(self, until_exit: bool) -> None:
        self._until_exit = until_exit
        self.unwinds = self.was_pressed = False

    def __enter__(self) -> "CtrlC":
        self._hook, self._is_installed = sys.unraisablehook, False
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # A shell may ignore it.
            with suppress(ValueError):  # Only the main thread may.
                signal.signal(signal.SIGINT, self._handle)
                sys.unraisablehook, self._is_installed = self._unraisable, True
        return self

    def __exit__(self, *_: object) -> None:
        self.unwinds = False
        if self._is_installed and not self._until_exit:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            sys.unraisablehook = self._hook

    def _handle(self, *_: object) -> None:
        if not self.unwinds:
            _exit()
        self.unwinds, self.was_pressed = False, True
        raise KeyboardInterrupt

    def _unraisable(self, event: Any) -> None:
        """In a finalizer or a callback, Python would print the interrupt and carry on."""
        if event.exc_type is KeyboardInterrupt:
            _exit()
        self._hook(event)


def _exit() -> None:
    with suppress(OSError):
        os.write(2, MESSAGE.encode())
    os._exit(ExitCode.INTERRUPTED)
