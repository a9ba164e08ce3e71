"""People's translations from Debian's packages, which `apt-get download` fetches.

They are the work of each project's translators, and stay outside this repository.
"""

import gettext
import random
import subprocess
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lxml import html
from rapidfuzz import fuzz, process

from accel_pipelines.translate.near_matches import loose_form

Pair = tuple[str, str]
_NEAR = 90  # percent of the characters
_LONGEST = 600
_PROGRAMS = (
    "apt bash binutils-common coreutils cpio diffutils dpkg e2fsprogs-l10n findutils gawk gettext "
    "git gnupg-l10n grep libc-l10n make man-db nano procps psmisc sed tar util-linux-locales wget "
    "aptitude-common cryptsetup-bin gdb elfutils libelf1 lynx-common mc-data mutt "
    "postgresql-client-15 postgresql-15 subversion texinfo vim-runtime"
)


class _Manual(NamedTuple):
    packages: str
    folder: str
    english: str
    pages: str
    blocks: str  # as XPath


_MANUALS = {
    "gnome": _Manual(
        "gnome-user-docs", "usr/share/help/{0}", "C", "*/*.page", "//p | //title | //desc",
    ),
    "office": _Manual(
        "libreoffice-help-en-us libreoffice-help-{0}", "usr/share/libreoffice/help/{0}", "en-US",
        "text/**/*.html", "//*[starts-with(@id, 'par_id') or starts-with(@id, 'hd_id')]",
    ),
}  # fmt: skip
DOMAINS = *_MANUALS, "catalogues"


def _unpacked(package: str, keep: Path) -> Path:
    if not (folder := keep / "debian" / package).exists():
        (draft := folder.with_name(f"{package}.draft")).mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", "-qq", package], cwd=draft, check=True)
        subprocess.run(["dpkg-deb", "-x", *draft.glob("*.deb"), draft], check=True)
        draft.rename(folder)
    return folder


def _pages(manual: _Manual, language: str, keep: Path) -> Iterator[list[Pair]]:
    """A translated page has the same blocks as its source."""
    roots = [_unpacked(each, keep) for each in manual.packages.format(language).split()]
    english = roots[0] / manual.folder.format(manual.english)
    for page in sorted(english.glob(manual.pages)):
        other = roots[-1] / manual.folder.format(language) / page.relative_to(english)
        if other.exists():
            sources, translations = (_blocks(each, manual.blocks) for each in (page, other))
            if len(sources) == len(translations):
                yield list(zip(sources, translations, strict=True))


def _blocks(page: Path, path: str) -> list[str]:
    """Of the keys that LibreOffice names for each system, only the usual one is kept."""
    tree = html.parse(page, html.HTMLParser(encoding="utf-8"))
    for other in tree.xpath("//span[starts-with(@id, 'MAC')]"):
        other.drop_tree()
    return [" ".join(each.text_content().split()) for each in tree.xpath(path)]


def _catalogues(language: str, keep: Path) -> Iterator[list[Pair]]:
    for package in _PROGRAMS.split():
        found: list[Pair] = []
        for file in sorted(_unpacked(package, keep).glob(f"usr/share/locale/{language}/*/*.mo")):
            with file.open("rb") as stream:
                entries = vars(gettext.GNUTranslations(stream))["_catalog"].items()
            plain = (each for each in entries if isinstance(each[0], str) and "\4" not in each[0])
            found += [(source.strip(), own.strip()) for source, own in plain]
        yield [each for each in found if "".join(each).isprintable() and "  " not in each[0]]


def documents(domain: str, language: str, keep: Path) -> list[list[Pair]]:
    """Pages or packages, shuffled, with each source once."""
    is_manual = domain in _MANUALS
    found = _pages(_MANUALS[domain], language, keep) if is_manual else _catalogues(language, keep)
    random.Random(0).shuffle(shuffled := list(found))
    seen, distinct = set[str](), list[list[Pair]]()
    for document in shuffled:
        distinct.append([])
        for source, translation in document:
            is_fit = translation and source != translation and 0 < len(source) <= _LONGEST
            if is_fit and (form := loose_form(source)) not in seen:
                seen.add(form)
                distinct[-1].append((source, translation))
    return distinct


def train_and_test(
    domain: str, language: str, keep: Path, most: int, tested: int, keeps_near: bool = False
) -> tuple[list[Pair], list[Pair]]:
    """They share no document, and no test's source is nearly one to learn."""
    found = documents(domain, language, keep)
    cut, generator = len(found) // 5, random.Random(0)
    test, train = ([pair for own in part for pair in own] for part in (found[:cut], found[cut:]))
    sources = [source.lower() for source, _ in train]

    def is_near(pair: Pair) -> bool:
        return bool(
            process.extractOne(pair[0].lower(), sources, scorer=fuzz.ratio, score_cutoff=_NEAR)
        )

    apart = (each for each in generator.sample(test, len(test)) if keeps_near or not is_near(each))
    return generator.sample(train, min(most, len(train))), list(islice(apart, tested))
