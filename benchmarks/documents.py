"""Documents: where their tags land, their links, and how their time scales.

The sentences in tagged_sentences.tsv are model-written. The attention heads' choice was tuned on
others.
"""

import argparse
import re
import statistics
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import unquote

from markdown_it import MarkdownIt

from accel_pipelines import pipeline, translate_file, translate_texts
from accel_pipelines.translate.model import Output
from accel_pipelines.translate.on_engine.sentence_model import SentenceModel
from benchmarks.corpus import TASK, chrf, read_lines

# Model-written: English, and German with the same tags.
SENTENCES = Path(__file__).with_name("tagged_sentences.tsv")
_TAG = re.compile(r"</?g\d+>")


def through(pipe: Any, name: str, text: str) -> tuple[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, name), Path(folder, f"out.{name}")
        source.write_text(text, encoding="utf-8")
        report = translate_file(pipe, source, target, progress=False)
        return target.read_text(encoding="utf-8"), report


def tags(pipe: Any, arguments: argparse.Namespace) -> None:
    """With `--pairs`, it writes the tagged translations, for labelling."""
    sources, references = zip(*(line.split("\t") for line in read_lines(SENTENCES)), strict=True)
    bare = [_TAG.sub("", each) for each in references]
    plain = list(translate_texts(pipe, [_TAG.sub("", s) for s in sources], on_flag=len))
    print(f"Without tags: chrF {chrf(plain, bare):.1f}")
    page = "".join(f"<p>{each.replace('<g', '<t').replace('</g', '</t')}</p>\n" for each in sources)
    lines = []
    for way, aligns in ("attention", SentenceModel.can_align), ("placeholders", False):
        with patch.object(SentenceModel, "can_align", aligns):
            text, report = through(pipe, "page.html", page)
        outputs = re.findall("<p>(.*)</p>", text.replace("<t", "<g").replace("</t", "</g"))
        pairs = list(zip(sources, outputs, strict=True))
        whole = sum(sorted(_TAG.findall(a)) == sorted(_TAG.findall(b)) for a, b in pairs)
        print(
            f"By {way}: chrF {chrf([_TAG.sub('', each) for each in outputs], bare):.1f}, {whole} "
            f"of {len(pairs)} keep their tags, {report.flags.get('last_resort', 0)} need the last "
            f"resort, {report.seconds:.1f} s"
        )
        lines += [f"{way}\t{source}\t{output}\n" for source, output in pairs]
    if arguments.pairs:
        arguments.pairs.write_text("".join(lines), encoding="utf-8")


def _documents(lines: Sequence[str]) -> Iterator[tuple[str, str]]:
    marked = [
        re.sub(r"\b([a-z]{5,} [a-z]+)\b", r"⟦\1⟧", re.sub(r"[^\w ,.]", "", x), count=2)
        for x in lines
    ]
    paragraphs = "\n\n".join(marked)
    yield "a.md", paragraphs.replace("⟦", "**").replace("⟧", "**")
    page = "".join(f"<p>{line}</p>\n" for line in marked)
    yield "a.html", page.replace("⟦", "<b>").replace("⟧", "</b>")
    entries = (f'msgid "{re.sub("[⟦⟧]", "", line)}"\nmsgstr ""\n\n' for line in marked)
    yield "a.po", "".join(entries)


def scaling(pipe: Any, arguments: argparse.Namespace) -> None:
    """With the model, and with one that costs nothing, where the readers' own growth shows."""
    lines = read_lines(arguments.data / "en.txt")[:1000]
    many = [f"{line} {number}" for number in range(10) for line in lines]

    def seconds(name: str, text: str) -> float:
        start = time.perf_counter()
        through(pipe, name, text)
        return time.perf_counter() - start

    def compare(few: Sequence[str], more: Sequence[str], rounds: int, label: str) -> None:
        for (name, small), (_, large) in zip(_documents(few), _documents(more), strict=True):
            seconds(name, small)
            ratios = [seconds(name, large) / seconds(name, small) for _ in range(rounds)]
            sizes = f"{len(few):,} to {len(more):,} texts"
            print(f"{name}, {sizes}, {label}: {statistics.median(ratios):.1f} times")

    compare(lines[::10], lines, 1, "the model")
    with _copying():
        compare(many[::10], many, 3, "a copying model")


def _copying() -> Any:
    return patch.object(SentenceModel, "translate", lambda _, own: [Output(q.text) for q in own])


def manual(pipe: Any, arguments: argparse.Namespace) -> None:
    """The project's own pages, as a folder."""
    parser, root = MarkdownIt("commonmark").enable("table"), Path(__file__).parents[1]

    def code_and_links(file: Path) -> tuple[list[str], list[str], set[str]]:
        html = parser.render(file.read_text(encoding="utf-8"))
        titles = (re.sub("<.*?>", "", own).lower() for own in re.findall(r"<h\d>(.*?)</h\d>", html))
        slugs = {re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles}
        code, links = (
            re.findall("(?s)<code.*?</code>", html),
            re.findall('(?:href|src)="(.*?)"', html),
        )
        return sorted(code), sorted(links), slugs | set(re.findall('<a id="(.*?)"', html))

    with tempfile.TemporaryDirectory() as folder:
        report = translate_file(pipe, root / "docs", folder, progress=False)
        counts: Counter[str] = Counter()
        for page in sorted(Path(folder).glob("*.md")):
            code, links, _ = code_and_links(page)
            counts["pages that differ in code or links"] += (code, links) != code_and_links(
                root / "docs" / page.name
            )[:2]
            counts["code spans and blocks"] += len(code)
            for link in (
                unquote(each) for each in links if "://" not in each and not each.startswith("../")
            ):
                name, _, anchor = link.partition("#")
                target = page.with_name(name or page.name)
                arrives = target.exists() and (not anchor or anchor in code_and_links(target)[2])
                counts["links that arrive" if arrives else f"broken: {link}"] += 1
        print(f"{report.rows:,} texts in {report.seconds:.0f} s: {dict(counts)}")
        print(f"Flags: {report.flags}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {each.__name__: each for each in (tags, scaling, manual)}
    parser.add_argument("data", type=Path, help="a folder with en.txt")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--pairs", type=Path, help="a file to write the tagged translations to")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    pipe = pipeline(TASK, arguments.model, precision=arguments.precision)
    for part in arguments.parts:
        parts[part](pipe, arguments)


if __name__ == "__main__":
    main()
