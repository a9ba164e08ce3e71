"""The exceptions and warnings that callers can catch or filter."""

import difflib
import sys
import warnings
from collections.abc import Iterable

_LIBRARIES = ("accel_pipelines", "transformers", "torch")


class UnsupportedError(ValueError):
    """The accelerator cannot serve a model or an option, and `fallback` is off."""


class ExportError(ValueError):
    """An export is damaged, or was written by a newer release."""


class BadRowError(ValueError):
    """A row of a file cannot be read. The work before it is kept."""


class ResumeError(ValueError):
    """An unfinished job stands in the way: it is still running, or it is not this job."""


class EndpointError(ConnectionError):
    """A remote model's server does not answer. The work so far is kept."""


class AccelerationWarning(UserWarning):
    """The answers are right, but come more slowly or in another way than was asked for."""


class LengthLimitWarning(UserWarning):
    """An output stopped at its length limit, or an input was cut, so something may be missing."""


def newer_format(what: object, version: int, known: int) -> str:
    return (
        f"{what} has format version {version}, newer than the {known} that this release reads. "
        "Upgrade accel_pipelines."
    )


def suggestion(word: object, choices: Iterable[str], cutoff: float = 0.7) -> str:
    """A sentence that names the nearest choice, or nothing."""
    nearest = difflib.get_close_matches(str(word).lower(), list(choices), 1, cutoff)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the caller's own line, beyond this package and transformers."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
