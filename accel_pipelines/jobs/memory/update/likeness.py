"""How alike two texts are, from 0 to 1."""

import re

SOMEWHAT_ALIKE, ALIKE = 0.25, 0.6


def trigrams(text: str) -> set[str]:
    plain = " " + re.sub(r"\W+", " ", text.casefold()).strip() + " "
    return {plain[at : at + 3] for at in range(len(plain) - 2)}


def likeness(one: set[str], other: set[str]) -> float:
    """Dice's coefficient."""
    return 2 * len(one & other) / (len(one) + len(other) or 1)
