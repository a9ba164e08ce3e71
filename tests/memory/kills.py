"""Kills a forked job just before or after one of its writes."""

import os

from accel_pipelines.jobs import work_directory
from accel_pipelines.memory import store

_WRITERS = (
    (store.TranslationMemory, "run"),
    (store.TranslationMemory, "put"),
    (work_directory, "move"),
)


def is_killed(job, point):
    """False if it ends before that point."""
    left = [point]

    def dying(function):
        def call(*arguments):
            is_write = not str(arguments[1]).startswith(("SELECT", "PRAGMA"))
            for own in None, function:
                left[0] -= is_write
                if not left[0]:
                    os._exit(9)
                result = own and own(*arguments)
            return result

        return call

    if not (child := os.fork()):
        try:
            for owner, name in _WRITERS:
                setattr(owner, name, dying(getattr(owner, name)))
            job()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, 9)
    return code == 9
