"""New Python processes. multiprocessing would run the caller's script again in them, and a fork
would copy threads' locks."""

import os
import pickle
import subprocess
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from accel_pipelines.common.wording import front_end
from accel_pipelines.errors import warn

_Result = TypeVar("_Result")


def command_for(main: Callable[[], None]) -> list[str]:
    """It calls a module's function, and imports from where this process does."""
    call = f"import {main.__module__} as own; own.{main.__name__}()"
    code = f"import sys; sys.path[:] = sys.argv[1:]; {call}"
    return [sys.executable, "-c", code, *map(str, sys.path)]


def in_new_process(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Its error and its warnings come here, and what it prints goes to standard error."""
    call, pipe = pickle.dumps((function, arguments, front_end.get())), subprocess.PIPE
    # In a session of its own, since Ctrl-C is for this process.
    with subprocess.Popen(
        command_for(_serve), stdin=pipe, stdout=pipe, start_new_session=True
    ) as new:
        assert new.stdin and new.stdout
        try:
            new.stdin.write(call)
            new.stdin.flush()
            result, error, cautions = pickle.load(new.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise ChildProcessError(
                f"Its process ended with code {new.wait()}, perhaps for lack of memory."
            ) from None
        finally:
            new.kill()
    for caution in cautions:
        warn(*caution)
    if error is not None:
        raise error
    return pickle.loads(result)


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    function, arguments, caller = pickle.load(sys.stdin.buffer)
    front_end.set(caller)
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    result = error = None
    with warnings.catch_warnings(record=True) as caught:
        try:
            result = pickle.dumps(function(*arguments))
        except Exception as own:
            error = _portable(own)
    pickle.dump((result, error, [(str(w.message), w.category) for w in caught]), replies)
    replies.flush()
    os._exit(0)


def _portable(error: Exception) -> Exception:
    """Some libraries' errors do not survive a pickle, and no traceback does."""
    for kind in OSError, ValueError, TypeError, FloatingPointError:
        if isinstance(error, kind):
            is_plain = type(error).__module__ in ("builtins", warn.__module__)
            return error if is_plain else kind(str(error))
    return RuntimeError("".join(traceback.format_exception(error)))


def _end_with_the_parent() -> None:
    os.read(0, 1)
    os._exit(1)
