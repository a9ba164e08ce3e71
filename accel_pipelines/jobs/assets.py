"""The images, styles and other files of a folder that its documents link to."""

import filecmp
import mimetypes
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from accel_pipelines.common.boundary import is_hidden, real_key
from accel_pipelines.common.digests import checksum_of
from accel_pipelines.common.publishing import check_writable
from accel_pipelines.errors import warn
from accel_pipelines.formats.markup.html_attributes import links_in_style
from accel_pipelines.jobs.plan import JobPlan
from accel_pipelines.jobs.planning.folders import format_for, matching
from accel_pipelines.jobs.report import some_of


def copy_assets(plan: JobPlan) -> set[Path]:
    """Returns those that the outputs now have."""
    folder, paths, links = plan.source, plan.paths, plan.read_options.links
    translated = {Path(each.key) for each in paths.documents}
    found: dict[Path, set[Path]] = {}  # by the output's folder
    for document in paths.documents:
        assert document.output_folder
        key = Path(document.key)
        seen = found.setdefault(document.output_folder, set(translated))
        for asset in _linked(folder, key, links.get(document.name, ()), seen):
            seen.add(asset)
    copied, left, private = set(), [], set()
    for root, assets in found.items():
        for key in sorted(assets - translated):
            if matching(key, plan.options.exclude):
                continue
            if not _is_public(folder, key):
                private.add(str(folder / key))
                continue
            # A text's copy would stand where another run writes, or wrote, its translation.
            if format_for(folder / key, key):
                continue
            if _copy(plan, key, root):
                copied.add(folder / key)
            else:
                left.append(str(root / key))
    if left:
        warn(f"Not copied, as another file is there or it cannot be written: {some_of(left)}.")
    if private:
        warn(f"Not copied, as it is hidden or links out of the folder: {some_of(sorted(private))}.")
    return copied


def _is_public(folder: Path, key: Path) -> bool:
    """Hidden files hold secrets, but some tools keep a site's images in a hidden folder."""

    def may_show(own: Path | None) -> bool:
        if own is None or own.name.startswith("."):
            return False
        return not is_hidden(own) or (mimetypes.guess_type(own.name)[0] or "").startswith("image/")

    return may_show(key) and may_show(real_key(folder, folder / key))


def _linked(folder: Path, key: Path, links: Sequence[str], seen: set[Path]) -> Iterator[Path]:
    """Only paths within the folder. A style sheet brings what it needs in turn."""
    for link in links:
        path = unquote(link.partition("#")[0].partition("?")[0].strip())
        if not path or path.startswith("//") or ":" in path or "\0" in path:
            continue
        asset = Path(os.path.normpath(path[1:] if path[0] == "/" else key.parent / path))
        file = folder / asset
        if asset in seen or ".." in asset.parts or not os.path.isfile(file):
            continue
        if os.access(file, os.R_OK):
            yield asset
            if asset.suffix.lower() == ".css" and _is_public(folder, asset):
                css = file.read_text("utf-8", "replace")
                yield from _linked(folder, asset, list(links_in_style(css)), seen)


def _copy(plan: JobPlan, key: Path, root: Path) -> bool:
    """What is there may be an image in the target's language, and no asset stops a job."""
    folder, place, memory = plan.source, plan.place, plan.memory
    assert place
    target, real = root / key, real_key(root, root / key)
    if real is None or (real != key and is_hidden(real)):
        return False
    try:
        if target.is_file() and filecmp.cmp(folder / key, target, shallow=False):
            return True
        is_in_the_way = target.is_dir() or not next(filter(Path.exists, target.parents)).is_dir()
        if is_in_the_way or target.resolve().is_relative_to(folder.resolve()):
            return False
        if target.is_file() and memory.may_replace_asset(key, checksum := checksum_of(target)):
            place.expect({target: checksum})
        place.check_free([target])
        check_writable(target)
    except OSError:
        return False
    memory.note_asset(key, shutil.copyfile(folder / key, place.draft_of(target)))
    return True
