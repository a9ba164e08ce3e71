"""How much a break between two words disturbs a reader."""

from collections.abc import Sequence
from itertools import pairwise

import regex

from accel_pipelines.languages.codes import base_language
from accel_pipelines.languages.scripts import TITLE
from accel_pipelines.speech.segments import ENDS_A_SENTENCE, Word

SENTENCE, _CLAUSE, _PAUSE, _CONJUNCTION, _PHRASE, _ANY, _BOUND = 0, 2, 4, 6, 10, 16, 26
_SHORTEST_PAUSE = 0.3  # seconds
_WITHIN_KATAKANA = regex.compile(r"[\p{Katakana}ー]{2}")
_ENDS_A_CLAUSE = regex.compile(r"[\p{Term}\p{Pd})][\p{QMark})]*$")
# Conjunctions, prepositions and articles, which belong to the words after them.
_LEADING = {
    "de": (
        "und oder aber denn dass weil wenn als ob damit",
        "an auf aus bei durch für in im mit nach über um von vom vor zu zum zur",
        "der die das den dem des ein eine einen einem einer",
    ),
    "en": (
        "and or but so that which who because if when while until unless",
        "about after at before by for from in into of on to with without",
        "a an the my your his our their",
    ),
    "es": (
        "y o pero que porque si cuando aunque",
        "a con de del en para por sin sobre",
        "el la los las un una mi su",
    ),
    "fr": (
        "et ou mais que qui car si quand lorsque",
        "à au aux avec dans de du en par pour sans sur",
        "le la les un une des mon votre vos",
    ),
}


def break_costs(words: Sequence[Word], language: str) -> list[float]:
    """Before each word, and after the last."""
    lists = _LEADING.get(base_language(language), ("", "", ""))
    conjunctions, prepositions, articles = (set(each.split()) for each in lists)

    def cost(before: Word, after: Word) -> float:
        one, other = (word.text.strip().lower() for word in (before, after))
        if TITLE.search(before.text):
            return _BOUND
        if ENDS_A_SENTENCE.search(one) and not after.text.lstrip()[:1].islower():
            return SENTENCE
        if _WITHIN_KATAKANA.fullmatch(before.text[-1] + after.text[0]):
            return _BOUND
        if _ENDS_A_CLAUSE.search(one):
            return _CLAUSE
        if one in articles or one in prepositions or one in conjunctions:
            return _BOUND
        if after.start - before.end >= _SHORTEST_PAUSE:
            return _PAUSE
        return _CONJUNCTION if other in conjunctions else _PHRASE if other in prepositions else _ANY

    return [SENTENCE, *(cost(*pair) for pair in pairwise(words)), SENTENCE]
