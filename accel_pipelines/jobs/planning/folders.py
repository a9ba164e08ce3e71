"""Which of a folder's files a job translates."""

from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from accel_pipelines.common.boundary import is_stray_link, warn_of_links
from accel_pipelines.common.wording import Option
from accel_pipelines.errors import warn
from accel_pipelines.formats.entries import FLAGS_SUFFIX
from accel_pipelines.formats.registry import FORMATS, format_of
from accel_pipelines.formats.sniffing import format_in, is_for_programs
from accel_pipelines.jobs.planning.options import JobOptions


def chosen_files(
    folder: Path, files: Sequence[Path], options: JobOptions
) -> tuple[dict[Path, str], list[Path]]:
    """Each with its format, and those that are passed over. The excluded are in neither."""
    chosen, passed_over, idle = {}, [], {*options.include, *options.exclude}
    links = []
    for file in files:
        key = file.relative_to(folder)
        including, excluding = (matching(key, own) for own in (options.include, options.exclude))
        idle -= {*including, *excluding}
        if excluding or (options.include and not including):
            continue
        if is_stray := is_stray_link(folder, file):
            links += [file] if options.format or format_of(file) else []
        is_input = not is_stray and file.is_file() and not file.name.endswith(FLAGS_SUFFIX)
        if is_input and (
            name := options.format or format_for(file, key, including, bool(options.columns))
        ):
            chosen[file] = name
        else:
            passed_over.append(file)
    warn_of_links(folder, links)
    if not chosen and idle & {*options.include}:
        raise ValueError(
            f"Nothing in {folder} matches {Option.INCLUDE(min(idle & {*options.include}))}."
        )
    if not chosen:
        raise ValueError(
            f"{folder} has no text in a known format. Name its format with {Option.FORMAT}, or for "
            f"JSON or XML files, pass {Option.INCLUDE('*.json')} or '*.xml'."
        )
    for pattern in sorted(idle):
        warn(f"Nothing in {folder} matches {pattern!r}.")
    return chosen, passed_over


def format_for(
    file: Path, key: Path, patterns: Sequence[str] = (), has_columns: bool = False
) -> str | None:
    """None if a job passes it over. `patterns` are those of --include that it matches."""
    if (by_name := format_of(file)) is None:
        return None
    if FORMATS[by_name].is_generic and by_name not in (format_of(Path(each)) for each in patterns):
        return None
    name = format_in(file, has_columns)
    is_named = {key.as_posix(), key.name} & {*patterns}
    if FORMATS[by_name].is_generic:
        from accel_pipelines.formats.software.android import lacks_strings  # Most jobs need none.

        return None if name == "android" and not is_named and lacks_strings(file) else name
    return name if is_named or not is_for_programs(file, key) else None


def matching(key: Path, patterns: Sequence[str]) -> list[str]:
    """By the path or the name of the file, or of a folder that it is in."""
    names = {name for each in (key, *key.parents[:-1]) for name in (each.as_posix(), each.name)}

    def matches(pattern: str) -> bool:
        plain = Path(pattern).as_posix()
        return any(
            fnmatch(name, own) for name in names for own in (plain, plain.replace("**/", ""))
        )

    return list(filter(matches, patterns))
