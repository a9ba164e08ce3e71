"""Tells a word in capitals that is a name, such as `JAWS`, from a label, such as `SAVE`."""

import re
from collections.abc import Callable, Sequence

import regex

from accel_pipelines.languages.scripts import lowered
from accel_pipelines.translate.protect.identifiers import is_name

_WORD = regex.compile(r"[\p{L}\p{M}]++(?:[\d&./-]++[\p{L}\p{M}]++)*+")
_LETTERS = regex.compile(r"[\p{L}\p{M}]++")
_SPOKEN = regex.compile(r"[!?…]|\p{L}{2}\.(?!\w)|\d \p{L}")
_SPELT = regex.compile(r"\p{L}[\w./-]*+")
_STARTS_WITH_A_WORD = re.compile(r"[ \"]?(?:[AI] )?[A-Za-z][a-z]+[ ,']")
_UNSPEAKABLE = regex.compile(r"\b[B-DF-HJ-NP-TV-XZ]{3}\b")
_SHORT, _LONGEST = 5, 7  # in letters
_LABELS = {
    "en": """
    abort about accept active add added admin after agree alert all allow amount answer apply april
    archive author auto back bad basic before begin best big black block blue body book bottom brown
    browse busy buy bye call cancel cart caution change chapter chat check choose city clean clear
    click close closed code cold color colour comment confirm connect contact copy cost country
    create custom cut daily danger dark date day days decline default delete deny detail details
    disable discard dismiss done down draft draw east easy edit email empty enable end enter entry
    error event events example exit expired export fail failed failure false fast fatal female field
    file files filter find finish fire first folder follow form forward free friday from full game
    go good gray green grey group guest hard height hello help here hi hide high hint history hold
    home hot hour hours ignore image import inbox index info input insert install invalid invite
    item items join july june key large last late later laughs leave left less level light like link
    list live load loading lock locked login logout lose loss lost low mail main male manage map
    march may medium men menu message minutes missing mode monday month months more move music mute
    name never new news next night no none north note notes notice now number off offer old on open
    option options or order other out output over page paid pass passed paste pause pay pending
    phone photo play please preview price print private profile public pull push quit rate read
    ready red redo refresh reject reload remove rename repeat reply report reset restart restore
    result results resume retry return review right rules run running safe sale save saved scan
    score search see select sell send sent set setup share shop show sighs sign size skip slow
    small sold soon sorry sort sound south start state status step stop store submit success summary
    sunday support sync tag tags task tasks test text thanks time tip tips title to today tools top
    total true try tuesday type undo unknown unlock up update upgrade upload urgent used user users
    valid value verify video view vote wait warning watch week weeks welcome west what when where
    white why width win winner women work wrong year years yellow yes you zoom
    """,
    "de": """
    achtung alle an aus ausgang datei datum drucken ende falsch fehler fertig frei gefahr halt hilfe
    hinweis ja kaufen links löschen mehr menü nein neu offen öffnen preis rechts senden start stopp
    suche suchen summe tipp titel wahr warnung weiter wichtig zurück
    """,
    "fr": """
    aide annuler arrêt avis danger date droite entrée envoyer erreur faux fermer fermé fichier fin
    gauche gratuit nom non note nouveau oui ouvert ouvrir plus prix quitter retour sortie suivant
    titre total valider vrai
    """,
    "es": """
    abierto abrir alto atrás aviso ayuda borrar buscar cerrado cerrar editar entrada enviar error
    falso fecha fin gratis guardar inicio más no nombre nota nuevo peligro precio salida salir sí
    total volver
    """,
}
_USUAL = {language: frozenset(words.split()) for language, words in _LABELS.items()}


def is_acronym(stretches: Sequence[str], language: str, is_word: Callable[[str], bool]) -> bool:
    """Whether a sentence is one, or a list of such names. Lowered, it would be read as a word."""
    if _STARTS_WITH_A_WORD.match(text := " ".join(stretches)):
        return False
    if not text.isupper():
        return _has_only_names(text, language, is_word)
    if _is_a_run_of_initials(text, language, is_word):
        return True
    # Beside a span, after a number or with a stop, it is likelier to be a word, as in "3 CUPS".
    is_bare = len(stretches) == 1 and not _SPOKEN.search(text)
    return all(_is_name(item, language, is_word, is_bare) for item in _items(text))


def is_acronym_anywhere(text: str) -> bool:
    """Whatever its language, and with no vocabulary to ask."""
    if _STARTS_WITH_A_WORD.match(text):
        return False
    return all(is_acronym([text], language, lambda _: True) for language in _USUAL)


def _has_only_names(text: str, language: str, is_word: Callable[[str], bool]) -> bool:
    """As "LangChain, OpenAI SDK" has."""
    words = (word[0].rstrip(".") for word in _SPELT.finditer(text))
    return all(
        is_name(word) or (word.isupper() and _is_name(word, language, is_word, False))
        for word in words
    )


def _is_a_run_of_initials(text: str, language: str, is_word: Callable[[str], bool]) -> bool:
    """As "AI SDK UI" is, and "MY DVD" is not."""
    words = _LETTERS.findall(text)
    if _SPOKEN.search(text) or not all(_is_name(w, language, lambda _: False, True) for w in words):
        return False
    unknown = [word for word in words if len(word) <= 3 and not is_word(word.lower())]
    return bool(_UNSPEAKABLE.search(text)) and 2 * len(unknown) > len(words)


def _items(text: str) -> list[str]:
    return [item for item in text.split(",") if _LETTERS.search(item)]


def _is_name(item: str, language: str, is_word: Callable[[str], bool], is_bare: bool) -> bool:
    if len(_WORD.findall(item)) != 1:
        return False
    parts = [lowered(part, language) for part in _LETTERS.findall(item)]
    letters, labels = "".join(parts), _USUAL.get(language, frozenset())
    if len(letters) > _LONGEST or not letters.isascii() or not labels.isdisjoint([letters, *parts]):
        return False
    is_sure = is_bare and len(letters) <= (_SHORT if labels else 3)
    return is_sure or not is_word(letters)
