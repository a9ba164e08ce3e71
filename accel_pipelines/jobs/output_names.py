"""A job converts nothing, so an output's name must not promise another format."""

from pathlib import Path

from accel_pipelines.jobs.formats.registry import FORMATS, format_of, suffix_of

NEWER = {
    ".doc": "DOCX",
    ".odt": "DOCX",
    ".rtf": "DOCX",
    ".ppt": "PPTX",
    ".odp": "PPTX",
    ".xls": "XLSX",
    ".ods": "XLSX",
}
_BINARY = {"docx", "epub", "parquet", "pptx", "xlsx"}
# The formats that also go by the suffix of a generic one.
_KINDS_OF = {
    "json": {"arb", "jsonl", "messages", "xcstrings"},
    "android": {"html", "qt", "xliff"},
}


def check_output_name(own: str, source: Path | None, target: Path | None, is_stated: bool) -> None:
    """Lines of text, and a format that `is_stated`, may go under the name of any kind of text."""
    if target is None or (named := format_of(target)) == own:
        return
    suffix = suffix_of(target)
    if source is not None and suffix == suffix_of(source):
        return
    is_binary = named in _BINARY or suffix in (*NEWER, ".pdf")
    is_free = named is None or is_stated or own == "text" or own in _KINDS_OF.get(named, ())
    if is_binary or not is_free:
        remedy = f"End its name in {(FORMATS[own].suffixes or ['.json'])[0]}"
        if source is None and named:
            remedy += f", or if the input is {named}, pass --format {named}"
        fault = f"The output keeps the input's format, {own}, but {target} names {suffix[1:]}"
        raise ValueError(f"{fault}. {remedy}.")
