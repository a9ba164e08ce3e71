"""A translation model whose every answer is known. It needs no download and no torch."""

import re
import string
import unicodedata
from dataclasses import dataclass, field

from accel_pipelines.languages.codes import base_language
from accel_pipelines.languages.scripts import ALIGNED_WORD
from accel_pipelines.translate.model import Output, QualitySignals
from tests.cipher import enciphered

# That of t5-small, which lacks enough characters to show what becomes of unreadable ones.
ALPHABET = frozenset(string.printable) - frozenset("<\\^`{}~") | frozenset(
    "£«®°»ÉÎÜßàáâäçèéêîóôöùûüăşţșțавдеиклмнорсту–—‘’“”„•′€"  # noqa: RUF001
)
_RARE = "ai|sdk|ui|unesco"  # Any other word is one token, as a usual one is for a real model.
_TOKEN = re.compile(rf"\b(?=(?:{_RARE})\b)\w|\w{{1,15}}|\S")


@dataclass
class FakeModel:
    """Implements `ModelWithPairs`. The first source and the first target are its own."""

    sources: tuple[str, ...] = ("en",)
    targets: tuple[str, ...] = ("de", "fr", "ro")
    aligns: bool = False  # each word with the one at its place in the source
    settings: dict = field(default_factory=dict)  # for its description

    def check(self, source, target):
        return self.for_pair(source, target).target_name

    def for_pair(self, source, target):
        source, target = source or self.sources[0], target or self.targets[0]
        if not self._has(source, target):
            raise ValueError(f"The fake model cannot translate from {source} to {target}.")
        return FakePair(self, source, target)

    def pairs(self, sources, targets):
        return [
            (source, target)
            for source in sources or self.sources
            for target in targets or self.targets
            if self._has(source, target) and source != target
        ]

    def _has(self, source, target):
        return base_language(source) in self.sources and base_language(target) in self.targets


def into(targets, **fields):
    """A model for a target or a list of them, whatever their regions and scripts."""
    codes = targets.split(",") if isinstance(targets, str) else targets
    return FakeModel(targets=tuple(map(base_language, codes)), **fields)


class FakePair:
    """Implements `TranslationModel`, with rot13. The fixture `answer_with` gives other answers."""

    longest, device_type, threads = 500, "cpu", None
    gives_replies, can_score, shares_batches = False, True, True
    special_tokens = ("</s>", "<unk>", "<pad>", "<extra_id_0>")

    def __init__(self, model, source, target):
        self.source, self.target = base_language(source), base_language(target)
        self.target_name = self.conditioning = target
        self.can_align, self._settings = model.aligns, model.settings

    def translate(self, queries):
        return [Output(enciphered(each.text)) for each in queries]

    def alternatives(self, queries, count):
        return [
            [best._replace(text=best.text + "!" * rank) for rank in range(count)]
            for best in self.translate(queries)
        ]

    def score(self, pairs):
        """It is sure of the words that rot13 gives."""

        def probability(source, translation):
            own, words = enciphered(source).split(), translation.split()
            return 0.1 + 0.8 * sum(word in own for word in words) / (len(words) or 1)

        return [QualitySignals(probability(query.text, text)) for query, text in pairs]

    def align(self, pairs):
        def links(*texts):
            columns, rows = (len(ALIGNED_WORD.findall(text)) for text in texts)
            return [
                [1000 * (column == row * columns // rows) for column in range(columns)]
                for row in range(rows)
            ]

        return [links(query.text, text) for query, text in pairs]

    def takes(self, query):
        return query.is_plain

    def count_tokens(self, text):
        return len(_TOKEN.findall(text))

    def can_read(self, text):
        return ALPHABET.issuperset(unicodedata.normalize("NFKC", text))

    def description(self):
        languages = {"source language": self.source, "target language": self.target_name}
        return {"model": "fake", **languages, **self._settings}

    def use_threads(self, threads):
        self.threads = threads

    def convert_outputs(self, conversion, target_name):
        raise NotImplementedError("Only default models are told to convert.")

    def heavy_parts(self):
        return ()

    def without_weights(self):
        return self


def mark_pairs(monkeypatch, model=FakePair):
    """Each model reads all, and writes its pair before the cipher. Gives what they are asked."""
    asked = []

    def translate(own, queries):
        sentences = [each.text for each in queries]
        asked.extend((own.target, each) for each in sentences)
        return [Output(f"{own.source}{own.target} {enciphered(each)}") for each in sentences]

    monkeypatch.setattr(model, "translate", translate)
    monkeypatch.setattr(model, "can_read", lambda *_: True)
    return asked
