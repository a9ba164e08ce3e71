"""Paths into JSON lines, JSON and Parquet."""

import copy
import datetime
import json
import random
from pathlib import Path

import datasets
import pyarrow
import pyarrow.parquet
import pytest

from accel_pipelines import BadRowError, translate_file, translate_texts
from accel_pipelines.formats.json import json_file
from tests.cipher import enciphered

pytestmark = pytest.mark.version_independent
CHAT = [
    {
        "id": 1,
        "messages": [
            {"role": "user", "content": "far away", "weight": 0.5},
            {"role": "tool", "content": "raw data", "weight": None},
            {"role": "assistant", "content": None, "weight": 1.0},
        ],
        "choices": ["red", None, "blue"],
        "translation": {"en": "good day", "fr": "bonjour"},
    },
    {"id": 2, "messages": [], "choices": None, "translation": {"en": None, "fr": "salut"}},
]
PATHS = ["messages[role!=tool].content", "choices[*]", "translation.en"]
SUFFIXES = [".jsonl", ".json", ".parquet"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, rows):
    if name.endswith(".parquet"):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), name)
    elif name.endswith(".json"):
        Path(name).write_text(json.dumps(rows, indent=2))
    else:
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def load(name):
    if name.endswith(".parquet"):
        return pyarrow.parquet.read_table(name).to_pylist()
    text = Path(name).read_text()
    return json.loads(text) if name.endswith(".json") else list(map(json.loads, text.splitlines()))


def through(pipe, name, text, **options):
    Path(name).write_text(text)
    translate_file(pipe, name, f"out-{name}", overwrite=True, **options)
    return Path(f"out-{name}").read_text()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_translations_replace_their_sources(cipher, suffix):
    source, expected = save(f"in{suffix}", CHAT), copy.deepcopy(CHAT)
    report = translate_file(cipher, source, f"out{suffix}", columns=PATHS, replace_source=True)
    expected[0]["messages"][0]["content"] = "sne njnl"
    expected[0]["choices"], expected[0]["translation"]["en"] = ["erq", None, "oyhr"], "tbbq qnl"
    assert json.dumps(load(f"out{suffix}")) == json.dumps(load(save(f"own{suffix}", expected)))
    assert (report.rows, report.flags) == (2, {})


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_translations_go_beside_their_sources(cipher, suffix):
    translate_file(
        cipher, save(f"in{suffix}", CHAT), f"out{suffix}", columns=PATHS, tgt_lang=["de", "fr"]
    )
    first, second = load(f"out{suffix}")
    for language in "de", "fr":
        turns = [turn.pop(f"content_{language}", None) for turn in first["messages"]]
        assert turns == ["sne njnl", None, None]
        assert first.pop(f"choices_{language}") == ["erq", None, "oyhr"]
        assert first["translation"].pop(f"en_{language}") == "tbbq qnl"
        assert second["translation"].pop(f"en_{language}") is None
        assert second.pop(f"choices_{language}", None) is None
    assert [first, second] == CHAT


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_datasets_load_each_language_with_the_inputs_features(cipher, suffix, tmp_path):
    def features(name):
        kind = "parquet" if suffix == ".parquet" else "json"
        loaded = getattr(datasets.Dataset, f"from_{kind}")(name, cache_dir=str(tmp_path / "cache"))
        return loaded.features

    source = save(f"in{suffix}", CHAT)
    if suffix == ".parquet":
        labelled = datasets.Dataset.from_list(CHAT).cast_column("id", datasets.ClassLabel(3))
        labelled.to_parquet(source)
    options = {"columns": PATHS, "tgt_lang": "de,fr", "replace_source": True}
    report = translate_file(cipher, source, "sets/{lang}/train" + suffix, **options)
    assert report.outputs == [f"sets/{each}/train{suffix}" for each in ("de", "fr")]
    assert list(map(features, report.outputs)) == [features(source)] * 2
    assert sorted(each.name for each in Path("sets").iterdir()) == ["de", "fr"]


@pytest.mark.parametrize(
    ("path", "changed"),
    [
        ("a[*].t", [0, 1, 2]),
        ("a.*.t", [0, 1, 2]),
        ("a[].T", [0, 1, 2]),
        ("a.1.t", [1]),
        ("a[-1].t", [2]),
        ("a[role=user].t", [0]),
        ("a[role=user|bot].t", [0, 1]),
        ("a[role!=user][role!=bot].t", [2]),
        ("a[?(@.role != 'bot')]['t']", [0, 2]),
        ("a[n=2].t", [1]),
        ("a[ok==true].t", [2]),
        ("[kind=chat].a[0].t", [0]),
    ],
)
def test_ways_to_write_a_path(cipher, path, changed):
    turns = [{"role": "user", "n": 1}, {"role": "bot", "n": 2}, {"ok": True}]
    save("in.jsonl", [{"kind": "chat", "a": [turn | {"t": "far"} for turn in turns]}])
    translate_file(cipher, "in.jsonl", "out.jsonl", columns=path, replace_source=True)
    assert [
        at for at, turn in enumerate(load("out.jsonl")[0]["a"]) if turn["t"] == "sne"
    ] == changed


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("path", "offer"),
    [
        ("messages.content", r"messages\[\*\]\.content"),
        ("content", r"messages\[\*\]\.content"),
        ("messages", r"messages\[\*\]\.content"),
        ("choices", r"choices\[\*\]"),
        ("translation", r"translation\.en"),
        ("messages[*].contnet", r"Did you mean 'messages\[\*\]\.content"),
    ],
)
def test_a_wrong_path_is_offered_the_right_one(cipher, suffix, path, offer):
    with pytest.raises(ValueError, match=offer):
        translate_file(cipher, save(f"in{suffix}", CHAT[:1]), f"out{suffix}", columns=path)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("path", "message"),
    [("messages[role=usr]", "reaches nothing"), ("messages[rol!=tool]", "'rol'")],
)
def test_a_mistyped_condition_draws_a_warning(cipher, suffix, path, message):
    with pytest.warns(UserWarning, match=message):
        translate_file(cipher, save(f"in{suffix}", CHAT), f"out{suffix}", columns=f"{path}.content")


def test_content_that_is_a_text_or_a_list_of_parts(cipher):
    parts = [{"type": "text", "text": "far"}, {"type": "image", "url": "cat"}]
    save("in.jsonl", [{"m": [{"c": "far"}]}, {"m": [{"c": parts}]}])
    with pytest.raises(BadRowError, match=r"m\[\*\]\.c\[\*\]\.text"):
        translate_file(cipher, "in.jsonl", "one.jsonl", columns="m[*].c")
    paths = ["m[*].c", "m[*].c[*].text"]
    report = translate_file(cipher, "in.jsonl", "out.jsonl", columns=paths, replace_source=True)
    assert Path("out.jsonl").read_text() == Path("in.jsonl").read_text().replace("far", "sne")
    assert not report.flags


def test_a_flag_names_its_item_and_language(fake, answer_with):
    answer_with(lambda text: "" if text == "blue" else enciphered(text))
    save("in.jsonl", CHAT)
    translate_file(fake, "in.jsonl", "out.jsonl", columns="choices[*]", tgt_lang="de,fr")
    flags = load("out.jsonl.flags.jsonl")
    assert [(each["column"], each["target"]) for each in flags] == [
        ("choices[2]", "de"),
        ("choices[2]", "fr"),
    ]


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ('[ {"a":"far","n":1.50,"u":"\\u00e9"} ,\n{"a":"far"}]\n', "a"),
        ('[{"a":"far"}]', "[*].a"),
        ('{"v": 1e3, "data": [{"p": [{"c": "far"}]}, {"p": []}], "z": "so"}', "data[*].p[*].c"),
        ('{"a": "far"}\n{"a": "far"}\n', "a"),
        ('{"menu": {"x": "far", "y": "far"}}', "menu.*"),
        ('["far", 7, "far"]', "[*]"),
        ('[["far"], ["far"]]', "[*][*]"),
        ("[]", "a"),
    ],
)
def test_shapes_of_a_json_file_keep_their_own_text(cipher, text, path):
    written = through(cipher, "a.json", text, columns=path, replace_source=True)
    assert written == text.replace("far", "sne")


def test_a_json_file_keeps_its_indenting_and_stays_whole_under_a_limit(cipher):
    rows = [{"a": "far", "n": 1}, {"a": "so", "n": 2}]
    for wrap, path in (lambda x: x, "a"), (lambda x: {"data": x, "v": 1}, "data[*].a"):
        written = through(cipher, "a.json", json.dumps(wrap(rows), indent=2), columns=path, limit=1)
        assert written == json.dumps(wrap([rows[0] | {"a_de": "sne"}]), indent=2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"a": "far"},\n{"a": ', "Line 2 of a.json is not JSON"),
        ('[{"a": "far"}', "not JSON"),
        ('[{"a": "far"}] [{"a": "so"}]', "More follows"),
        ("[" * 100_000, "too deeply"),
        ('{"a": "far", "a": "so"}', "2 keys named"),
        (" " * 200_001, "limit"),
    ],
    ids=range(6),
)
def test_a_broken_json_file(cipher, text, message, monkeypatch):
    monkeypatch.setattr(json_file, "LARGEST_FILE", 200_000)
    with pytest.raises(ValueError, match=message):
        through(cipher, "a.json", text, columns="a")


def test_json_lines_may_still_be_written_under_that_suffix(cipher):
    translate_file(cipher, save("in.jsonl", [{"a": "far", "tags": ["x"]}]), "out.json")
    assert Path("out.json").read_text() == '{"a": "far", "tags": ["x"], "a_de": "sne"}\n'


def test_parquet_keeps_every_type_around_a_text(cipher):
    turn = pyarrow.struct(
        [
            pyarrow.field("text", pyarrow.large_string(), nullable=False),
            ("at", pyarrow.timestamp("ms")),
            ("tags", pyarrow.map_(pyarrow.string(), pyarrow.int8())),
        ]
    )
    own = {"text": "far", "at": datetime.datetime(2020, 1, 2), "tags": [("a", 1)]}
    table = pyarrow.table(
        {
            "turns": pyarrow.array([[own, None], None, []] * 300, pyarrow.large_list(turn)),
            "pair": pyarrow.array([["far", None]] * 900, pyarrow.list_(pyarrow.string(), 2)),
            "kind": pyarrow.array(["far", None, "far"] * 300).dictionary_encode(),
        }
    )
    pyarrow.parquet.write_table(table, "in.parquet")
    paths = ["turns[*].text", "pair[*]", "kind"]
    translate_file(cipher, "in.parquet", "out.parquet", columns=paths, replace_source=True)
    read = pyarrow.parquet.read_table
    assert read("out.parquet").schema.equals(read("in.parquet").schema, check_metadata=True)
    assert repr(load("out.parquet")) == repr(load("in.parquet")).replace("far", "sne")
    with pytest.raises(ValueError, match=r"turns\[\*\].at.* holds timestamp"):
        translate_file(cipher, "in.parquet", "more.parquet", columns="turns[*].at")


def _random_shape(generator, depth):
    """A path, and a function that makes a value with a text at its end."""
    if not depth:
        return "", lambda: generator.choice(["far", "so far", "", None])
    path, make = _random_shape(generator, depth - 1)
    if generator.random() < 0.5:
        return f"[*]{path}", lambda: [make() for _ in range(generator.randrange(4))]
    return f".k{path}", lambda: {"n": generator.random(), "k": make(), "other": "blue"}


@pytest.mark.filterwarnings("ignore:.*reaches nothing")
@pytest.mark.parametrize("seed", range(12))
def test_any_nesting_changes_only_its_texts(cipher, seed):
    path, make = _random_shape(random.Random(seed), 1 + seed % 4)
    rows = [{"id": at, "v": make()} for at in range(30)]
    for suffix in SUFFIXES:
        source = save(f"in{suffix}", rows)
        translate_file(cipher, source, f"out{suffix}", columns=f"v{path}", replace_source=True)
        expected = json.dumps(load(source)).replace("far", "sne").replace("so ", "fb ")
        assert json.dumps(load(f"out{suffix}")) == expected


def test_a_table_whose_column_is_replaced(cipher):
    text = 'id;text;n\r\n1;"far; away";- so\r\n2;- far;\r\n3;;x\r\n'
    Path("a.csv").write_bytes(text.encode())
    translate_file(cipher, "a.csv", "b.csv", columns="text", replace_source=True)
    assert Path("b.csv").read_bytes().decode() == text.replace("far", "sne").replace("away", "njnl")


MARKDOWN = """\
## «Some steps»

1. **«Install»** «the» *«small»* «tool with» `pip install x`«.»
   - «Use» _«one»_ «or» ~~«two»~~ «of them, as in» my_long_name «or» __init__«.»

| «Name» | «What it does» |
|:-----|-------------:|
| `ls` | «Lists the files» |
| «Copy» \\| «move» | **«Both»** |

«Name» | «Use»
--- | ---
«Red» | «For errors»

```python
print("Hello there")  # keep this
```

$$
x = \\frac{a}{b} \\text{ for all}
$$

> «The area is» $\\pi r^2$«, and» 2 * 3 * 4 «is more.»
"""


def test_a_chat_turns_markdown_comes_through(fake, answer_with):
    asked = answer_with(enciphered)
    parts = MARKDOWN.replace("»", "«").split("«")
    [output] = translate_texts(fake, ["".join(parts)], on_flag=lambda _: None)
    expected = "".join(enciphered(part) if at % 2 else part for at, part in enumerate(parts))
    assert output == expected
    assert not [each for each in asked if set("|~#`$") & set(each) or "*s" in each]
    assert {"What it does", "For errors", "Red"} <= set(asked)
