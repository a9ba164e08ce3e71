"""Random days in a project's life, against an oracle that knows whose each correction is."""

import json
import random
from collections import defaultdict
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from accel_pipelines import export_memory
from tests.cipher import enciphered
from tests.memory.kills import is_killed
from tests.memory.projects import PROJECTS, Catalog, Item, Subtitles

pytestmark = [pytest.mark.version_independent, pytest.mark.filterwarnings("ignore:.*as it was")]
WORDS = "apple river stone cloud tiger piano glass honey maple storm wheat coral".split()  # noqa: SIM905
UPDATES, IN_CI, IN_FULL = 6, 48, 2000
PASTED_LIKE_THE_NEW_SOURCE = 187


def by_model(text):
    return enciphered(text).replace("o", "ö")


class Oracle:
    def __init__(self, project, rng):
        self.project, self.rng, self.numbers = project, rng, count(1)
        self.items, self.used = [], set()
        for at in range(rng.randint(1, 9)):
            self.insert(self.sentence(), at)
        self.shown = []  # the items that the output is of
        self.own = {}  # by id and source, the text that a person left there
        self.history = defaultdict(set)  # by source, all that people wrote for it
        self.touched = set()  # the same keys, for good
        self.published = {}  # by id

    def sentence(self, like=None):
        one, other, third = self.rng.sample(WORDS, 3)
        text = f"{like[:-1]} and the {one}." if like else f"The {one} is near the {other} {third}."
        if text in self.used:
            return self.sentence()
        self.used.add(text)
        return text

    def insert(self, source, at, item=None):
        item = item or Item(next(self.numbers), source, self.rng.randint(1, 4))
        starts = [0, *(each.start for each in self.items), 2**16]
        self.items.insert(at, replace(item, start=(starts[at] + starts[at + 1]) // 2))

    def change_the_input(self):
        rng, items = self.rng, self.items
        for _ in range(rng.randint(0, 3)):
            at, place = rng.randrange(len(items)), rng.randint(0, len(items) - 1)
            match rng.choice(
                ["insert", "delete", "duplicate", "duplicate", "move", "change", "price"]
            ):
                case "insert":
                    self.insert(self.sentence(), rng.randint(0, len(items)))
                case "duplicate":
                    self.insert(items[at].source, rng.randint(0, len(items)))
                case "delete" if len(items) > 1:
                    del items[at]
                case "move":
                    self.insert(None, place, items.pop(at))
                case "change":
                    like = rng.choice([None, items[at].source])
                    items[at] = replace(items[at], source=self.sentence(like))
                case "price":
                    items[:] = [replace(each, price=rng.randint(1, 4)) for each in items]
        self.project.write(items)

    def edit_the_output(self):
        rng, project, shown = self.rng, self.project, self.shown
        flags = Path(f"{project.target}.flags.jsonl")
        lines = map(json.loads, flags.read_text("utf-8").splitlines()) if flags.exists() else ()
        old_edits = {flag["source"]: flag["old_edit"] for flag in lines if "old_edit" in flag}
        texts = project.texts(shown)
        for at in rng.sample(range(len(shown)), min(rng.randint(0, 3), len(shown))):
            item, number = shown[at], next(self.numbers)
            choices = [f"Größe {number} von Hand.", f"{by_model(item.source)[:-1]} für {number}."]
            if self.history[item.source] and rng.random() < 0.5:  # an undo
                choices = [by_model(item.source), *sorted(self.history[item.source])]
            if item.source in old_edits and rng.random() < 0.7:
                choices = [old_edits[item.source]]
            if (text := rng.choice(choices)) == texts[at] or "Ã" in texts[at]:
                continue
            project.correct(shown, at, text)
            self.own[item.id, item.source] = text
            self.touched.add((item.id, item.source))
            self.history[item.source].add(text)
            if text == self.published[item.id]:  # No update need have seen it otherwise.
                del self.own[item.id, item.source]
        if rng.random() < 0.3:
            project.save_again(rng)

    def can_be_told_apart(self, source):
        """Without ids, each copy must have kept its order and a neighbour that only it has."""

        def places(items):
            edges = [None, *(each.source for each in items), None]
            return {
                item.id: {(side, edges[at + side]) for side in (0, 2)}
                for at, item in enumerate(items)
                if item.source == source
            }

        old, new = places(self.shown), places(self.items)
        if self.project.has_ids or (len(old) == len(new) == 1):
            return True
        if isinstance(self.project, Subtitles):
            was = {item.start: item.id for item in self.shown if item.source == source}
            now = {item.start: item.id for item in self.items if item.source == source}
            return all(was.get(at) == own for at, own in now.items() if own in old or at in was)
        return all(
            bool(old[one] & new[other]) == (one == other)
            for one in old
            for other in new
            if one in new or other in old
        )

    def check(self):
        project, items = self.project, self.items
        texts = dict(zip((item.id for item in items), project.texts(items), strict=True))
        alive = {(item.id, item.source) for item in items}
        for source in {item.source for item in items}:
            ids = [item.id for item in items if item.source == source]
            own = {each: self.own[each, source] for each in ids if (each, source) in self.own}
            found = [texts[each] for each in ids]
            assert set(found) <= {by_model(source), *self.history[source]}, "misplaced"
            if self.can_be_told_apart(source):
                assert {each: texts[each] for each in own} == own, "lost"
                continue
            if all((each.id, source) in alive for each in self.shown if each.source == source):
                assert set(own.values()) <= set(found), "lost"
            self.own = {key: text for key, text in self.own.items() if key[1] != source}
        if isinstance(project, Catalog):
            for item, message in zip(items, project.messages(items), strict=True):
                if (item.id, item.source) not in self.touched:
                    assert message.fuzzy and message.string == by_model(item.source), "spread"
        self.shown, self.published = list(items), texts

    def check_the_memory(self):
        export_memory("tm", "all.tsv", only_people=True)
        for line in Path("all.tsv").read_text("utf-8").splitlines()[1:]:
            source, translation = line.split("\t")[2:4]
            assert translation in self.history[source]


def live(run, seed):
    rng = random.Random(seed)
    project = PROJECTS[seed % len(PROJECTS)]()
    oracle = Oracle(project, rng)

    def update():
        report = run(project.source, project.target, answer=by_model, **project.options)
        assert not report.passed_over

    def change():
        oracle.change_the_input()
        if oracle.shown:
            oracle.edit_the_output()

    for _ in range(1 + UPDATES):
        change()
        if oracle.shown and rng.random() < 0.15:
            before = project.target.stat().st_ino
            if not is_killed(update, rng.randint(1, 40)) or project.target.stat().st_ino != before:
                oracle.check()
            oracle.edit_the_output()
        update()
        oracle.check()
    oracle.check_the_memory()


@pytest.mark.parametrize("seed", [*range(IN_CI), PASTED_LIKE_THE_NEW_SOURCE])
def test_no_correction_is_lost_or_misplaced(run, seed):
    live(run, seed)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(IN_CI, IN_FULL))
def test_in_many_more_sequences(run, seed):
    live(run, seed)
