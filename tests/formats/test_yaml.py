"""Rails' and Symfony's messages."""

import io
import json
import random
from functools import reduce
from itertools import product
from pathlib import Path

import pytest
import yaml

from accel_pipelines import import_memory, list_memory
from accel_pipelines.formats.base.records import ExistingTarget, ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.yaml_tree import read_yaml, rewritten
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.formats.sniffing import is_for_programs
from accel_pipelines.jobs.planning.output_names import file_in, path_for
from tests.formats.test_software import in_russian

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("plain_note")]
OPTIONS = ReadOptions((), ["de"], "utf-8", None, None, False, False)
BOOKS = '{one: "%{count} book", other: "%{count} books"}'


def in_capitals(source, target=None, name="en.yml"):
    """Without a job."""
    existing = target and ExistingTarget("de.yml", target.encode())
    options = ReadOptions((), ["de"], "utf-8", None, None, False, False, existing=existing)
    records = FORMATS["yaml"].read(io.BytesIO(source.encode()), name, options)
    written = (r.render([u.existing or u.text.upper() for u in r.units]) for r in records)
    return b"".join(written).decode()


def test_rails_keeps_what_it_parses(translate, cipher):
    assert translate("rails.yml").read_text() == """# The shop's messages.
de:
  date:
    day_names: [Fhaqnl, Zbaqnl]
    order:
    - :year
    - :month
    formats:
      long: "%B %d at noon"
  number:
    currency:
      format:
        unit: "USD"
        precision: 2
  buttons: &buttons
    save: Fnir gur beqre  # on every page
    answer: 'Vg''f n ornhgvshy qnl'
  basket:
    <<: *buttons
    title: &title "Tbbq zbeavat, %{name}!"
    heading: *title
    books:
      zero: Gur onfxrg vf rzcgl.
      one: "%{count} obbx vf va gur onfxrg."
      other: "%{count} obbxf ner va gur onfxrg."
    terms: |
      Gur ubhfr vf fznyy.

      Cyrnfr pybfr gur qbbe.
    help: >-
      Jevgr gb hf vs fbzrguvat vf zvffvat.
    total: '%<price>.2f vf gur cevpr.'
    closed: false
"""  # fmt: skip


@pytest.mark.parametrize(
    "plural",
    [BOOKS, "\n    one: One book # Why\n    other: >-\n      %{count} books\n    # End"],
)
def test_a_plural_gets_the_targets_forms(plural, translate, answer_with):
    answer_with(in_russian)
    text = f"en:\n  a: {plural}\n  menu: {{one: Red, two: Blue, other: Green}}\n"
    found = yaml.safe_load(translate("a.yml", text, tgt_lang="ru").read_text())["ru"]
    forms = [found["a"][name] for name in ("one", "few", "many")]
    assert forms == ["%{count} книга", "%{count} книги", "%{count} книг"] and "other" in found["a"]
    found = yaml.safe_load(translate("a.yml", tgt_lang="ja").read_text())["ja"]
    assert [*found["a"]] == ["other"] and [*found["menu"]] == ["one", "two", "other"]


def test_a_plural_that_an_alias_needs_keeps_its_forms(translate, cipher):
    text = "en:\n  a: {one: &one A book, other: Books}\n  b: *one\n"
    assert (
        yaml.safe_load(translate("a.yml", text, tgt_lang="ru").read_text())["ru"]["b"] == "N obbx"
    )
    assert "plural_forms" in translate.report.flags


def test_named_placeholders_may_change_places(translate, answer_with):
    answer_with(lambda text: " ".join(reversed(text.split())))
    assert "%<b>s has %<a>d" in translate("a.yml", "en:\n  a: So %<a>d has %<b>s too").read_text()
    assert "%id% has %a.b%" in translate("b.yml", "a: So %a.b% has %id% too").read_text()


def test_a_placeholder_of_symfony_may_touch_a_word(translate, cipher):
    found = translate("a.yml", "a: Set %start%a key%end% for %first%%last% or %User%s")
    assert found.read_text() == "a: Frg %start%n xrl%end% sbe %first%%last% be %User%f"


def test_only_html_keys_get_escapes(translate, answer_with):
    answer_with(lambda text: text.replace("and", "& <"))
    text = 'Read <a href="%{url}?a&b">this</a> and&nbsp;that'
    found = translate("a.yml", f"en:\n  a: {text}\n  a_html: {text}\n").read_text()
    new = {"a": text.replace("and", "& <"), "a_html": text.replace("and", "&amp; &lt;")}
    assert yaml.safe_load(found) == {"de": new}


def test_symfonys_bars_and_icu(translate, answer_with):
    answer_with(in_russian)
    found = translate("a.yaml", "a: One book|%count% books\nb: Yes", tgt_lang="ru").read_text()
    assert found == 'a: "%count% книга|%count% книги|%count% книг"\nb: Lrf'
    text = "a: '{n, plural, one {# book} other {# books}}'\nb: It''s {name}\n"
    with pytest.warns(UserWarning, match="named after en, but the target is ru"):
        found = yaml.safe_load(translate("m+intl-icu.en.yaml", text, tgt_lang="ru").read_text())
    assert "one {# книга} few {# книги} many {# книг}" in found["a"]
    assert found["b"] == "Vg''f {name}"


@pytest.mark.parametrize(("code", "key"), [("no", '"no"'), ("pt_BR", "pt-BR"), ("zh-TW", "zh-TW")])
def test_the_top_key_is_the_targets(code, key, translate, cipher):
    assert translate("a.yml", "en-GB:\n  a: Red", tgt_lang=code).read_text() == f"{key}:\n  a: Erq"
    assert translate("b.yml", "app:\n  a: Red", tgt_lang=code).read_text() == "app:\n  a: Erq"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("devise.ast.yml", "ast", "de"), ("sms.en.yml", "sms", "sms"), ("hr.en.yml", "hr", "hr")],
)
def test_the_name_tells_whether_the_top_key_is_a_locale(name, old, new, recwarn):
    assert in_capitals(f"{old}:\n  a: Red", name=name) == f"{new}:\n  a: RED"
    assert not recwarn


@pytest.mark.parametrize("text", ["ast:\n  a: RED", "cnr:\n  a: RED %{n}"])
def test_a_top_key_that_may_be_a_locale_stays_with_a_warning(text):
    with pytest.warns(UserWarning, match=f"The top key {text[:3]} of shop.yml stays"):
        assert in_capitals(text, name="shop.yml")[:4] == text[:4]


SIGNS = [
    *" \t\n\r:#-?,[]{}&*!|>'\"%@`\\~=\x85\u2028\xa0\x07é😀", "\n", "\n\n", " #", ": ", "a", "b c",
    "no", "Y", "null", "1e3", "0o7", "1:30", "2020-01-02", "<<", "---",
]  # fmt: skip
SCALARS = [
    "old", "old\n    words", "'old'", '"old\\\n    words"', "&a ! 'old'", "!!str old", "[old]",
    "{k: old}", "|\n    old", "|- # Why\n    old\n", "|+\n    old\n\n", "|2\n      old",
    ">\n    old\n    words\n", "&a >-\n\n     old", ">+\n    old", "|\n    old\n      \n",
]  # fmt: skip


@pytest.mark.parametrize("old", SCALARS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_any_text_is_read_back_in_any_style(old, newline):
    source = f"top:\n  key: {old}\n  next: 1\n".replace("\n", newline)
    document, rng = SourceDocument(source.encode(), "a", OPTIONS), random.Random(old)
    node = read_yaml(document).children[0].children[0]
    node = node.children[0] if node.children else node
    for _ in range(80):
        text = "a" * rng.randrange(2) + "".join(rng.choices(SIGNS, k=rng.randint(1, 4)))
        written = rewritten(document, node, text)
        found = yaml.safe_load(source[: node.start] + written + source[node.end :])
        new = text + node.value[len(node.text) :]
        value = {"[": [new], "{": {"k": new}}.get(old[0], new)
        assert found == {"top": {"key": value, "next": 1}}, written
        assert written not in ("Y", "1e3", "0o7")  # PyYAML alone takes these for strings.


def test_an_update_fits_new_entries_into_the_targets_layout():
    source = """en:
  # The first
  first: |
    Red
      and blue
  days:
  - Monday
  - Friday, late
  sizes: [Small, Large]
  blank: >
    Green
  more:
    deep:
      text: White
  last: |
    Black
"""
    target = """de:
# Ours
    days: [Montag]
    sizes:
        - Klein
    blank: # To do
    more: {}
          # Far in
"""
    with pytest.warns(UserWarning, match="The list"):
        assert in_capitals(source, target) == """de:
# Ours
    # The first
    first: |
      RED
        AND BLUE
    days: [Montag, "FRIDAY, LATE"]
    sizes:
        - Klein
        - LARGE
    blank: "GREEN\\n" # To do
    more:
      deep:
        text: WHITE
          # Far in
    last: |
      BLACK
"""  # fmt: skip


@pytest.mark.parametrize("seed", range(60))
def test_an_update_of_any_layout_has_both_files_texts(seed):
    rng = random.Random(seed)

    def tree(depth):
        if depth and rng.random() < 0.3 * depth:
            return rng.choice(
                ["red", "a: b", "red\nblue\n", "so long " * 12 + "x", ["red", "a, b"]]
            )
        return {f"k{n}": tree(depth + 1) for n in range(rng.randint(1, 4))}

    def halves(value):
        """What people have translated, and the whole that is expected."""
        if not isinstance(value, dict):
            return value, value
        own = {key: halves(each) for key, each in value.items() if rng.random() < 0.6}
        whole = json.loads(json.dumps(value).upper().replace('"K', '"k').replace("\\N", "\\n"))
        return {k: v[0] for k, v in own.items()}, whole | {k: v[1] for k, v in own.items()}

    def dumped(value):
        style, flow = (
            rng.choice([None, None, "'", "|", ">"]),
            rng.choice([None, False, False, True]),
        )
        return yaml.dump(
            value, default_style=style, default_flow_style=flow, indent=rng.randint(2, 5)
        )

    theirs, whole = halves(source := tree(0))
    found = in_capitals(dumped({"en": source}), dumped({"de": theirs}))
    assert yaml.safe_load(found) == {"de": whole}


def test_an_update_follows_the_nesting_of_symfonys_target():
    source = """menu:
  open: Open
  # Why: so
  save: Save
  more:
    help: Help
form.name: Name
form.city: City
"...and so on.": More
"""
    target = "menu.open: Öffnen\nform:\n    name: '' # To do\n    old: Alt\n"
    assert in_capitals(source, target) == """menu.open: Öffnen
# Why: so
menu.save: SAVE
menu.more:
  help: HELP
form:
    name: NAME # To do
    city: CITY
    old: Alt
"...and so on.": MORE
"""  # fmt: skip


@pytest.mark.parametrize("seed", range(60))
def test_symfonys_keys_may_be_nested_in_any_way(seed):
    rng = random.Random(seed)

    def dumped(messages):
        root = {}
        for name, text in messages.items():
            *above, last = "".join(rng.choice("./") if x == "." else x for x in name).split("/")
            reduce(lambda own, key: own.setdefault(key, {}), above, root)[last] = text
        style, flow = rng.choice([None, None, "'", "|"]), rng.choice([None, False, False, True])
        return yaml.dump(root, default_style=style, default_flow_style=flow, indent=seed % 4 + 2)

    def flat(value, name=""):
        if not isinstance(value, dict):
            return [(name[1:], value)]
        return [each for key, own in value.items() for each in flat(own, f"{name}.{key}")]

    names = [".".join(each) for each in product("ab", repeat=4)]
    source = {name: f"red {name}\nblue" for name in rng.sample(names, 10)}
    target = {name: rng.choice(["Rot", "Rot", ""]) for name in rng.sample(names, 7)}
    new = {name: text.upper() for name, text in source.items() if not target.get(name)}
    found = yaml.safe_load(in_capitals(dumped(source), dumped(target)))
    assert sorted(flat(found)) == sorted((target | new).items())


def test_a_renested_target_follows_its_source_with_a_memory(translate, cipher, tmp_path):
    update = {"update": True, "memory": tmp_path / "memory"}
    (tmp_path / "out.a.yml").write_text("a.b: Rot\n")
    translate("a.yml", "a:\n  b: Red\n  c: Blue\n  d: Green\n", **update)
    found = translate("a.yml", "a:\n  b: Red\n  c: White\n", **update)
    assert found.read_text() == "a.b: Rot\na.c: Juvgr\n" and not translate.report.stale_keys


def test_a_plural_for_a_text_with_a_number_is_not_stale(translate, cipher, tmp_path):
    (tmp_path / "out.a.yml").write_text(target := f"de:\n  a: {BOOKS}\n  b: {BOOKS}\n")
    found = translate("a.yml", "en:\n  a: Only %{count} books\n  b: Books\n", update=True)
    assert found.read_text() == target and translate.report.stale_keys == {str(found): ["b"]}


def test_keys_that_a_text_is_in_the_way_of_are_told_of():
    with pytest.warns(UserWarning, match="a is a text in de.yml, and has keys in its source"):
        assert in_capitals("en:\n  a:\n    b: Red", "de:\n  a: Rot") == "de:\n  a: Rot"


@pytest.mark.parametrize("target", ["# Ours\n", "---\n", "de:", "de: {}\n"])
def test_an_empty_target_is_filled(target):
    assert yaml.safe_load(in_capitals("en:\n  a: Red\n", target)) == {"de": {"a": "RED"}}


def test_a_second_byte_order_mark_moves_nothing():
    assert in_capitals("\ufeff\ufeffa: Red\n").lstrip("\ufeff") == "a: RED\n"


def test_an_import_takes_the_language_from_the_top_key(tmp_path):
    (source := tmp_path / "a.yml").write_text("en:\n  a: Red")
    (target := tmp_path / "b.yml").write_text("de:\n  a: Rot")
    import_memory(tmp_path / "memory", source, translated=target)
    [entry] = list_memory(tmp_path / "memory", tgt_lang="de")
    assert (entry["source"], entry["translation"], entry["context"]) == ("Red", "Rot", "yaml:a")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (BOMB, None, "aliases for more than 1,000,000 values"),
        ("a: " + "[" * 150 + "]" * 150, None, "nested too deeply"),
        ("a: Red\nb: %name% is", None, "Line 2 of en.yml is not YAML"),
        ("é: Red\nb: \x07", None, "Line 2 of en.yml is not YAML"),
        ("a: Red\n---\nb: Blue", None, "Line 3 .* second document"),
        ("en:\n  a: Red\nfr:\n  a: Rouge", None, "Line 3 .* second locale"),
        ("- Red", None, "no map"),
        ("en:\n  a: Red", "fr:\n  a: Rouge", "translations into fr"),
        ("en:\n  a:\n    b: Red", "de:\n  a.b: Rot", "stays as it is.* has a.b again"),
        ("a: Red\na.b: Blue", "a:\n  b: Blau", "Line 1 of en.yml has a, which does not fit"),
        ("x: &x {c: Red}\na: {<<: *x, b: Blue}", "a.b: Blau", "has a.<<, which does not fit"),
        ("a: &x Red\nb: *x", "a: Rot", r"stays as it is.* \*x, but no anchor"),
    ],
    ids=range(12),
)
def test_refusals(source, target, message):
    with pytest.raises(ValueError, match=message):
        in_capitals(source, target)


@pytest.mark.parametrize(
    ("name", "text", "is_taken"),
    [
        ("devise.en.yml", "# Ours\n---\nen:\n  a: Red", True),
        ("locales/shop.yml", "en:\n  a: Red", True),
        ("lang/en/shop.yaml", "a: Red", True),
        ("translations/shop.en_GB.yml", "a: Red", True),
        ("shop+intl-icu.en.yaml", "a: Red", True),
        ("mkdocs.yml", "site_name: Red", False),
        ("mkdocs.de.yml", "site_name: Red", False),
        ("i18n/docker-compose.yml", "services:\n  a: Red", False),
        ("workflows/es.yml", "on:\n  push:", False),
        ("settings.yml", "os:\n  name: Red", False),
    ],
)
def test_a_folders_configuration_is_passed_over(name, text, is_taken, tmp_path):
    (file := tmp_path / "a" / "b" / name).parent.mkdir(parents=True)
    file.write_text(text)
    assert is_for_programs(file, Path(name)) != is_taken


def test_outputs_are_named_after_their_locale(tmp_path):
    names = {
        "en.yml": "pt-BR.yml", "devise.en.yml": "devise.pt-BR.yml", "shop.yml": "shop.yml",
        "messages.en.yaml": "messages.pt_BR.yaml",
        "translations/a.en.yml": "translations/a.pt_BR.yml",
        "Resources.resx": "Resources.pt-BR.resx", "Resources.resw": "Resources.resw",
    }  # fmt: skip
    keys = [*map(Path, names)]
    assert [file_in(tmp_path, key, "pt-BR", keys) for key in keys] == [
        tmp_path / name for name in names.values()
    ]
    assert path_for("R.{lang}.resx", "sr@latin", None) == Path("R.sr-Latn.resx")
