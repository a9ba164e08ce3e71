"""How many of the sources' glossary terms and protected spans the translations have."""

from collections.abc import Sequence

from accel_pipelines.evaluation.references import TextPair
from accel_pipelines.languages.codes import base_language
from accel_pipelines.translate.glossary import may_inflect, uses_all
from accel_pipelines.translate.interfaces import TextOptions
from accel_pipelines.translate.protect.spans import Role
from accel_pipelines.translate.segment.layout import Reader


def shares_kept(
    pairs: Sequence[TextPair],
    outputs: Sequence[str],
    options: TextOptions,
    languages: tuple[str | None, str | None],
) -> tuple[float | None, float | None]:
    """Of the terms, and of the other spans. None where the sources have none."""
    glossary = options.glossary_for(languages[1]).without_heading(*languages)
    reader, language = (
        Reader(glossary, options.protection),
        languages[1] and base_language(languages[1]),
    )
    terms, others = list[bool](), list[bool]()
    for pair, output in zip(pairs, outputs, strict=True):
        layout = reader.layout(pair.source, pair.syntax)
        for span in layout.spans_in(0, len(layout.text)):
            written = layout.plain.output_of(span)
            if span.role is not Role.TERM:
                others.append(written in output)
                output = output.replace(written, " ", 1)  # One that recurs must do so there too.
                continue
            term = layout.text[span.start : span.end], span.output
            is_inflected = may_inflect(*term) and uses_all(output, [term], language)
            terms.append(is_inflected or written.lower() in output.lower())
    return _share(terms), _share(others)


def _share(found: Sequence[bool]) -> float | None:
    return sum(found) / len(found) if found else None
