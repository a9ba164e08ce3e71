"""Finds a model's files, and does without the hub when it cannot be reached."""

import json
import os
import re
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeGuard, TypeVar
from urllib.parse import quote

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError

from accel_pipelines.common.cache_folder import stamp_of
from accel_pipelines.common.imports import in_use
from accel_pipelines.common.wording import Option

ADAPTER_CONFIG = "adapter_config.json"
WEIGHT_SUFFIXES = (".safetensors", ".bin")
_PATIENCE_SECONDS, _REMEMBERED_SECONDS = 2, 60
_PATH = re.compile(r"\.{0,2}[/\\]")  # No hub id begins so.
_Result = TypeVar("_Result")


def is_gguf(model: object) -> TypeGuard[str]:
    return isinstance(model, str) and model.lower().endswith(".gguf") and not os.path.isdir(model)


def model_file(name: str, file: str, hub: Mapping[str, Any]) -> Path | None:
    """From a folder or the hub, as transformers would find it."""
    from transformers.utils import cached_file

    found = cached_file(name, file, **hub, _raise_exceptions_for_missing_entries=False)
    return Path(found) if found else None


def local_folder(name: str, hub: Mapping[str, Any]) -> Path | None:
    """The model's own, or its snapshot in the hub's cache. It asks no server."""
    inside = hub.get("subfolder") or ""
    if os.path.isdir(name):
        return Path(name, inside)
    for file in "config.json", ADAPTER_CONFIG:
        with suppress(ValueError):  # It is no hub id.
            cached = huggingface_hub.try_to_load_from_cache(
                name, Path(inside, file).as_posix(), hub.get("cache_dir"), hub.get("revision")
            )
            if isinstance(cached, str):
                return Path(cached).parent
    return None


def current_folder(name: str, hub: Mapping[str, Any]) -> Path | None:
    """`local_folder`, once the hub has said where a cached model's revision now points."""

    def find() -> Path | None:
        if constants.HF_HUB_OFFLINE or hub.get("local_files_only") or not _is_cached(name, hub):
            return local_folder(name, hub)
        return Path(huggingface_hub.hf_hub_download(name, "config.json", **hub)).parent

    with suppress(OSError):  # Loading will tell what is wrong.
        return from_cache_if_offline(find, [name], hub)
    return None


def weights_changed(name: str) -> OSError:
    return OSError(
        f"The weights in {name} were changed or removed after the pipeline was built from them. "
        "Build it again."
    )


def revision_of(name: str, folder: Path | None, hub: Mapping[str, Any]) -> dict[str, str]:
    """The keyword that pins a model of the hub's to the snapshot in this folder."""
    if os.path.isdir(name) or folder is None:
        return {}
    depth = len(Path(hub.get("subfolder", "")).parts)
    return {"revision": folder.parts[-depth - 1]}  # snapshots/<commit>/<subfolder>


def weight_stamps(folder: Path, *others: str) -> list[tuple[str, object]]:
    """Of a model's config, its weights and these other files, as far as they exist."""
    names = {"config.json", *others}
    names |= {file.name for file in folder.iterdir() if file.suffix in WEIGHT_SUFFIXES}
    for index in folder.glob("*.index.json"):
        names.add(index.name)
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # as a damaged one does
            names.update(map(str, json.loads(index.read_bytes())["weight_map"].values()))
    return [(name, stamp_of(folder / name)) for name in sorted(names) if (folder / name).is_file()]


def from_cache_if_offline(
    load: Callable[[], _Result], names: Iterable[object], hub: Mapping[str, Any]
) -> _Result:
    """The hub's client would retry each file for long. A name of None is a default model's."""
    names = list(names)
    cached = [n for n in names if n is None or (isinstance(n, str) and _is_cached(n, hub))]
    would_ask = not (constants.HF_HUB_OFFLINE or hub.get("local_files_only"))
    has_own_way = hub.get("force_download") or hub.get("proxies")
    if cached and would_ask and not has_own_way and not _serves(cached[0], hub):
        try:
            with offline():
                return load()
        except Exception as error:  # If a file is missing, the hub may be merely slow.
            if not comes_of_reading(error):
                raise
    try:
        return load()
    except (OSError, HFValidationError) as error:
        named = [n for n in names if isinstance(n, str) and not os.path.exists(n)]
        if paths := list(filter(_PATH.match, named)):  # The hub's client would blame its spelling.
            raise FileNotFoundError(f"The model {paths[0]} does not exist.") from None
        if would_ask or not isinstance(error.__cause__, LocalEntryNotFoundError):
            raise
        # transformers would blame the connection, though none was tried.
        absent = [n for n in named if n not in cached] or named or ["The default model"]
        raise OSError(
            f"{' or '.join(absent)} is not in Hugging Face's cache, or not all of it. To download "
            f"it, run once without {Option.OFFLINE} and HF_HUB_OFFLINE."
        ) from error


def comes_of_reading(error: Exception) -> bool:
    """Our own checks of the arguments raise from this package, and no `OSError`."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_ours = frame.f_globals.get("__name__", "").startswith("accel_pipelines.")
    return not isinstance(error, Warning) and (isinstance(error, OSError) or not is_ours)


def _is_cached(name: str, hub: Mapping[str, Any]) -> bool:
    return not os.path.isdir(name) and local_folder(name, hub) is not None


def _serves(name: str | None, hub: Mapping[str, Any]) -> bool:
    """It limits the rate of files apart from that of its pages, so one of each is asked for."""
    urls = [constants.ENDPOINT]
    if name is not None:
        revision = quote(hub.get("revision") or "main", safe="")
        urls.append(f"{constants.ENDPOINT}/{name}/resolve/{revision}/config.json")
    period = time.monotonic() // _REMEMBERED_SECONDS
    return all(_answers(url, period) for url in urls)


@lru_cache(16)
def _answers(url: str, period: float) -> bool:
    statuses: list[int] = []

    def ask() -> None:
        with suppress(Exception):  # The errors are those of an HTTP library, which varies.
            response = huggingface_hub.get_session().head(url, timeout=_PATIENCE_SECONDS)
            statuses.append(response.status_code)

    asking = threading.Thread(target=ask, daemon=True)  # No timeout covers a name's lookup.
    asking.start()
    asking.join(_PATIENCE_SECONDS)
    return any(status < 500 and status != HTTPStatus.TOO_MANY_REQUESTS for status in statuses)


@contextmanager
def offline() -> Iterator[None]:
    """As if the process had started with `HF_HUB_OFFLINE=1`."""
    from huggingface_hub import utils

    # The hub's client before 1.0 reads the setting when it makes a session.
    reset_sessions = getattr(utils, "reset_sessions", lambda: None)

    def set_offline(value: bool) -> None:
        constants.HF_HUB_OFFLINE = value
        if hasattr(own := in_use("transformers.utils.hub"), "_is_offline_mode"):  # 4.57's copy
            vars(own)["_is_offline_mode"] = value
        reset_sessions()

    if constants.HF_HUB_OFFLINE:  # Whoever set it, perhaps in another thread, also clears it.
        yield
        return
    set_offline(True)
    try:
        yield
    finally:
        set_offline(False)
