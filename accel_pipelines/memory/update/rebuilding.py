"""`--rebuild-memory`: a job writes its drafts as ever, and what the outputs have in their place
counts as people's edits."""

from collections.abc import Mapping, Sequence

from accel_pipelines.common.wording import Option
from accel_pipelines.formats.entries import Document
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.memory.update.edits import find_edits, keep_edits
from accel_pipelines.memory.update.output_version import versions_of

_SECONDS_APART = 1  # at most, of files that one checkout or copy wrote


def refusals_to_rebuild(
    memory: TranslationMemory, documents: Mapping[Document, Sequence[str | None]]
) -> dict[Document, Exception]:
    """Each comes with its languages."""
    refusals: dict[Document, Exception] = {}
    for document, languages in documents.items():
        assert document.source and document.target
        if not document.target.exists():
            refusals[document] = FileNotFoundError(f"There is no {document.target} to learn from.")
        elif versions_of(memory, document.target, languages):
            refusals[document] = ValueError(
                f"{memory.file} has a record of {document.target} already. Use {Option.UPDATE}."
            )
        elif document.source.stat().st_mtime > document.target.stat().st_mtime + _SECONDS_APART:
            refusals[document] = ValueError(
                f"{document.source} is newer than {document.target}, so old translations could be "
                "learnt for new sources. Restore the input that it was made from, and then "
                f"confirm that with `touch {document.target}`."
            )
    return refusals


def take_as_edited(
    memory: TranslationMemory, documents: Sequence[Document]
) -> tuple[int, dict[Document, Exception]]:
    """Returns the number of edits, and the outputs that do not match their drafts."""
    edits, refusals = 0, dict[Document, Exception]()
    for document in documents:
        assert document.target
        found = find_edits(memory, document.target)
        assert found
        if found.problem:  # Its version keeps the draft's name, and so is forgotten.
            refusals[document] = ValueError(
                f"Nothing was learnt from {document.target}. It must be a translation of the input "
                f"as that is now, but {found.problem}, or use the input that it was made from."
            )
            continue
        with memory.transaction():
            del found.version.facts["draft"]
            found.version.save(memory)
            keep_edits(memory, found)
        edits += len(found.edits)
    return edits, refusals
