"""Converts a text's script, and keeps what a translation would keep."""

from accel_pipelines.languages.conversion import Conversion
from accel_pipelines.translate.glossary import Glossary
from accel_pipelines.translate.protect.alphabet import Alphabet
from accel_pipelines.translate.protect.protection import Protection
from accel_pipelines.translate.protect.spans import gaps
from accel_pipelines.translate.protect.tags import Syntax
from accel_pipelines.translate.segment.layout import Reader


class ScriptConverter:
    def __init__(self, conversion: Conversion, glossary: Glossary, protection: Protection) -> None:
        self._conversion = conversion
        # Only unwrapping asks the model.
        self._reader = Reader(None, glossary, protection, Alphabet(bool, []), unwraps=False)  # type: ignore[arg-type]

    def converted(self, text: str, syntax: Syntax) -> str:
        layout = self._reader.layout(text, syntax)
        plain, spans = layout.plain, layout.spans_in(0, len(layout.text))

        def prose(start: int, end: int) -> str:
            new = self._conversion(old := layout.text[start:end])
            return plain.as_written(start, end) if new == old else plain.escaped(new)

        between = [prose(*gap) for gap in gaps(spans, 0, len(layout.text))]
        return "".join(map(str.__add__, between, [*map(plain.output_of, spans), ""]))
