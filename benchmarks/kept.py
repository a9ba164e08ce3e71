"""Results that are slow to get and are kept on disk: peers' trials and times, and references."""

import hashlib
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

_Result = TypeVar("_Result")
_NOISE = 0.03


def file_for(keep: Path, kind: str, *key: Any, suffix: str = "json") -> Path:
    """`key` is all that the result depends on. Delete the folder `kind` to start afresh."""
    (keep / kind).mkdir(parents=True, exist_ok=True)
    return keep / kind / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.{suffix}"


def remembered(file: Path, compute: Callable[[], _Result]) -> _Result:
    if not file.exists():
        file.write_text(json.dumps(compute()))
    return json.loads(file.read_text())


def trial(keep: Path, label: str, work: Any, seconds: Callable[[], float]) -> float:
    def reported() -> float:
        print(f"  {(taken := seconds()):.2f} s: {label}", file=sys.stderr)
        return taken

    return remembered(file_for(keep, "trials", label, work), reported)


def best_settings(
    choices: Mapping[str, Sequence[Any]], seconds: Callable[[dict[str, Any]], float]
) -> dict[str, Any]:
    """Vary one setting at a time. The likeliest value comes first, and stays in a near tie."""
    best = {setting: values[0] for setting, values in choices.items()}
    for setting, values in choices.items():
        for value in values[1:]:
            if seconds(best) * (1 - _NOISE) > seconds(other := best | {setting: value}):
                best = other
    return best
