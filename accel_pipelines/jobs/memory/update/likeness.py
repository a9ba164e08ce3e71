"""How alike two texts are, from 0 to 1."""

import re

SOMEWHAT_ALIKE, ALIKE = 0.25, 0.6
_MOST, _FEWEST_TRIGRAMS = 0.7, 4


def trigrams(text: str) -> set[str]:
    plain = " " + re.sub(r"\W+", " ", text.casefold()).strip() + " "
    return {plain[at : at + 3] for at in range(len(plain) - 2)}


def leans_to(text: str, one: str, other: str) -> bool:
    """Whether it has most of what sets one apart from the other, and little of the reverse."""
    own, ones, others = map(trigrams, (text, one, other))
    for_one, for_other = (len(own & x) / (len(x) or 1) for x in (ones - others, others - ones))
    return len(ones - others) >= _FEWEST_TRIGRAMS and for_one >= _MOST and for_other <= 1 - _MOST


def likeness(one: set[str], other: set[str]) -> float:
    """Dice's coefficient."""
    return 2 * len(one & other) / (len(one) + len(other) or 1)
