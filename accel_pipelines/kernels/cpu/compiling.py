"""What goes on around a kernel's compilation: a notice, and a pause of the garbage collector."""

import logging
from contextlib import ExitStack
from typing import Any

from numba.core import event

from accel_pipelines.common.imports import making_lasting_objects

NOTICE = (
    "accel_pipelines is compiling its kernels for this CPU. That can take half a minute, and "
    "later runs reuse them."
)


class Compilations(event.Listener):
    """Numba compiles one function at a time, and raises no event for cached code."""

    def __init__(self) -> None:
        self.kernels: dict[Any, bool] = {}  # and whether each takes long
        self._has_told, self._pauses = False, ExitStack()
        event.register("numba:compile", self)

    def on_start(self, started: Any) -> None:
        if (takes_long := self.kernels.get(started.data["dispatcher"])) is None:
            return
        self._pauses.enter_context(making_lasting_objects())
        if takes_long and not self._has_told:
            self._has_told = True
            logging.getLogger("accel_pipelines").warning(NOTICE)

    def on_end(self, ended: Any) -> None:
        if ended.data["dispatcher"] in self.kernels:
            self._pauses.close()
