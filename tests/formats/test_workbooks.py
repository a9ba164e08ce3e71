"""What names or repeats a cell's text follows it into the translation."""

import random
import re
import warnings

import openpyxl
import pytest
import xlsxwriter

from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.office import blanks, workbook
from tests.cipher import enciphered
from tests.formats.archives import archive, members_of

pytestmark = pytest.mark.version_independent
GERMAN = {
    "Region": "Gebiet", "East": "Osten", "West": "Westen", "North": "Norden", "Eastern": "Osten",
    "Far East": "Fernost", "Late": "Spät, leider", "Total": "Summe", "Sales": "Umsatz",
    "East wing": "Osten Flügel",
}  # fmt: skip
SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture
def german(translate, answer_with, tmp_path):
    """Translates a column of regions, to which `change` adds what the test is about."""
    answer_with(lambda text: GERMAN.get(text) or enciphered(text))

    def german(change, regions=("East", "West", "East"), **options):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            sheet = book.add_worksheet("All data")
            sheet.write_column("A1", ["Region", *regions])
            sheet.write_column("B1", ["Sales", *range(len(regions))])
            change(book, sheet)
        return translate("a.xlsx", **options)

    return german


def sheet_of(file, **options):
    return openpyxl.load_workbook(file, **options).active


def regions_in(file):
    return [cell.value for cell in sheet_of(file)["A"][1:]]


def filtered(criteria):
    def change(_, sheet):
        sheet.autofilter("A1:B9")
        method = sheet.filter_column if isinstance(criteria, str) else sheet.filter_column_list
        method(0, criteria)

    return change


@pytest.mark.parametrize("options", [{}, {"columns": "Region", "replace_source": True}])
def test_a_filter_follows_its_cells(options, german):
    output = german(filtered(["east", "Blanks"]), **options)
    own = sheet_of(output).auto_filter.filterColumn[0].filters
    assert (own.filter, own.blank) == (["Osten"], True)
    assert regions_in(output) == ["Osten", "Westen", "Osten"]


def test_a_filter_of_a_column_that_stays_is_untouched(german):
    def change(book, sheet):
        filtered(["East"])(book, sheet)
        sheet.write_column("C1", ["Other", "East"])

    for options in {"columns": "Region"}, {"columns": "Other", "replace_source": True}:
        output = german(change, **options)
        assert sheet_of(output).auto_filter.filterColumn[0].filters.filter == ["East"]


@pytest.mark.parametrize(
    ("criteria", "regions", "expected"),
    [
        ("x != East", ["East", "West"], '<customFilter operator="notEqual" val="Osten"/>'),
        ("x == East*", ["East", "East wing", "West"], '<customFilter val="Osten*"/>'),
        ("x == *east", ["East", "Far East", "West"], '"Osten"/><filter val="Fernost"/></filters>'),
        ("x < F", ["East", "West"], '<filters><filter val="Osten"/></filters>'),
    ],
)
def test_a_custom_filter_shows_the_same_rows(criteria, regions, expected, german):
    assert expected in members_of(german(filtered(criteria), regions))[SHEET].decode()


def test_a_text_stays_where_a_filter_could_not_tell_it_from_another(german):
    with pytest.warns(UserWarning, match="1 texts of .* stay as they are.*: 'Eastern'"):
        output = german(filtered(["East"]), ["East", "Eastern", "West"])
    assert regions_in(output) == ["Osten", "Eastern", "Westen"]


def test_a_tables_filter_and_total(german, translate, tmp_path):
    columns = [{"header": "Region", "total_string": "Total"}, {"header": "Sales"}]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "2 cells of")
        german(lambda _, sheet: sheet.add_table("A1:B5", {"columns": columns, "total_row": True}))
        book = openpyxl.load_workbook(tmp_path / "a.xlsx")
        book.active.tables["Table1"].autoFilter.add_filter_column(0, ["West"])
        book.save(tmp_path / "a.xlsx")
        table = sheet_of(translate("a.xlsx")).tables["Table1"]
    assert table.autoFilter.filterColumn[0].filters.filter == ["Westen"]
    assert (table.tableColumns[0].name, table.tableColumns[0].totalsRowLabel) == ("Region", "Summe")


def listed(*choices):
    return lambda _, sheet: sheet.data_validation(
        "A2:A9", {"validate": "list", "source": [*choices]}
    )


def choices_in(file):
    return sheet_of(file).data_validations.dataValidation[0].formula1


def test_a_list_has_its_cells_words_and_translates_the_others(german):
    output = german(listed("East", "West", "North"))
    assert choices_in(output) == '"Osten,Westen,Norden"'
    assert regions_in(output) == ["Osten", "Westen", "Osten"]


@pytest.mark.parametrize(
    ("choices", "expected"),
    [(["Late", "West"], ["Late", "Westen"]), (["East", "Eastern"], ["East", "Eastern"])],
)
def test_a_choice_that_a_list_cannot_hold_stays(choices, expected, german):
    with pytest.warns(UserWarning, match="cannot follow"):
        output = german(listed(*choices), choices)
    assert (regions_in(output), choices_in(output)) == (expected, f'"{",".join(expected)}"')


def test_a_list_that_would_grow_too_long_stays(german, answer_with):
    answer_with(lambda text: "Sehr lang " * 15 + text)
    with pytest.warns(UserWarning, match="2 texts of"):
        assert choices_in(german(listed("East", "West"))) == '"East,West"'


def test_rules_follow_a_persons_edit(german, translate, tmp_path):
    def change(book, sheet):
        filtered(["West"])(book, sheet)
        listed("East", "West", "North")(book, sheet)

    options = {"memory": tmp_path / "memory", "update": True}
    parts = members_of(output := german(change, **options))
    archive(output, parts | {SHEET: parts[SHEET].replace(b">Westen<", b">Abendland<")})
    translate("a.xlsx", **options)
    assert translate.report.edits == 1 and choices_in(output) == '"Osten,Abendland,Norden"'
    assert sheet_of(output).auto_filter.filterColumn[0].filters.filter == ["Abendland"]


@pytest.mark.parametrize(
    ("rule", "formula"),
    [
        ({"type": "cell", "criteria": "==", "value": '"East"'}, '"Osten"'),
        ({"type": "cell", "criteria": "==", "value": '"North"'}, '"Norden"'),
        ({"type": "formula", "criteria": '=OR($A2="East","West"=A2)'}, '"Osten","Westen"=A2'),
        ({"type": "text", "criteria": "containing", "value": "West"}, 'SEARCH("Westen",A2)'),
        ({"type": "text", "criteria": "begins with", "value": "East"}, 'LEFT(A2,5)="Osten"'),
    ],
)  # fmt: skip
def test_a_conditional_format_marks_the_same_cells(rule, formula, german):
    def change(book, sheet):
        listed("East", "West", "North")(book, sheet)
        sheet.conditional_format("A2:A9", {**rule, "format": book.add_format({"bold": True})})

    output = german(change)
    [[own]] = (each.rules for each in sheet_of(output).conditional_formatting)
    assert formula in own.formula[0] and f'"{own.text or formula.split(chr(34))[1]}"' in formula
    assert regions_in(output) == ["Osten", "Westen", "Osten"]


def test_what_a_conditional_format_seeks_within_a_text_stays(german):
    rule = {"type": "text", "criteria": "containing", "value": "Far"}
    with pytest.warns(UserWarning, match="'Far East'"):
        output = german(lambda _, s: s.conditional_format("A2:A9", rule), ["Far East", "West"])
    assert regions_in(output) == ["Far East", "Westen"]


def test_a_text_that_names_a_range_stays(german):
    def change(book, sheet):
        book.define_name("East", "='All data'!$B$2:$B$3")
        sheet.write_formula("C2", "=SUM(INDIRECT(A2))")

    with pytest.warns(UserWarning, match="2 cells of"):
        assert regions_in(german(change)) == ["East", "Westen", "East"]


def test_no_source_text_is_left(german):
    def change(book, sheet):
        sheet.write_formula("C2", "=A2", value="East")
        sheet.write_formula("C3", '=A3&"!"', value="West!")
        sheet.write_formula("C4", '=B4&" kg"', value="2 kg")
        sheet.write_url("D1", "internal:A1", string="North")
        chart = book.add_chart({"type": "bar"})
        ranges = {"name": "B1", "categories": "A2:A4", "values": "B2:B4"}
        chart.add_series({name: f"='All data'!{own}" for name, own in ranges.items()})
        sheet.insert_chart("F2", chart)

    parts = members_of(output := german(change))
    assert not re.search(rb"East|West\b|North|Sales|Region", b"".join(
        data for name, data in parts.items() if "theme" not in name
    ))  # fmt: skip
    labels = re.findall("<c:v>([A-Z].*?)<", parts["xl/charts/chart1.xml"].decode())
    assert labels == ["Umsatz", "Osten", "Westen", "Osten"]
    values = [cell.value for cell in sheet_of(output, data_only=True)["C"]]
    assert values == [None, "Osten", None, "2 kg"]


def test_a_shared_string_stays_while_a_cell_shows_it(german):
    def change(_, sheet):
        sheet.write_column("C1", ["Other", "West"])

    output = german(change, columns="Region", replace_source=True)
    strings = members_of(output)["xl/sharedStrings.xml"].decode()
    assert re.findall("<t>(.*?)<", strings) == ["Region", "West", "Sales", "Other"]
    assert ' count="4"' in strings and sheet_of(output)["C2"].value == "West"


PIVOT_CACHE = (
    '<pivotCacheDefinition><cacheSource type="worksheet"><worksheetSource ref="A1:B4" '
    'sheet="All data"/></cacheSource><cacheFields><cacheField name="Region"><sharedItems>'
    '<s v="East"/><s v="West"/><s v="{}"/></sharedItems></cacheField></cacheFields>'
    "</pivotCacheDefinition>"
)


@pytest.mark.filterwarnings("ignore:.*stay as they are")
@pytest.mark.parametrize(
    ("third", "expected"),
    [("North", ["Osten", "Westen", "Norden"]), ("Eastern", ["East", "Westen", "Eastern"])],
)
def test_a_pivot_cache_has_its_cells_texts_and_none_twice(
    third, expected, german, translate, tmp_path
):
    german(lambda *_: None, ["East", "West", third])
    parts = members_of(tmp_path / "a.xlsx")
    kind = b'<Override PartName="/p.xml" ContentType="spreadsheetml.pivotCacheDefinition+xml"/>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace(b"</T", kind + b"</T")
    archive(tmp_path / "a.xlsx", parts | {"p.xml": PIVOT_CACHE.format(third)})
    output = translate("a.xlsx")
    assert re.findall('v="(.*?)"', members_of(output)["p.xml"].decode()) == expected
    assert [cell.value for cell in sheet_of(output)["A"]] == ["Region", *expected]


def with_rows(file, rows):
    openpyxl.Workbook().save(file)
    parts = members_of(file)
    data = re.sub(
        rb"<sheetData ?/>|<sheetData></sheetData>", b"<sheetData>\0</sheetData>", parts[SHEET]
    )
    archive(file, parts | {SHEET: data.replace(b"\0", rows.encode())})
    return file.read_bytes()


def written(data, **options):
    reading = ReadOptions(
        options.pop("columns", ()), ["de"], "utf-8", None, None, False, True, **options
    )
    package = workbook.parse(data, "a.xlsx", reading)
    for text in package.texts:
        text.translation = enciphered(text.tagged)
    return package.write()


def test_empty_rows_do_not_reach_the_parser(tmp_path, monkeypatch):
    sizes, root_of = [], blanks.root_of
    monkeypatch.setattr(blanks, "root_of", lambda d: sizes.append(len(d.source)) or root_of(d))
    empty = "".join(f'<row r="{n}" s="0"><c r="A{n}" s="0"/></row>' for n in range(1, 50_000))
    last = '<row><c t="inlineStr"><is><t>End</t></is></c></row>'
    (tmp_path / "b.xlsx").write_bytes(written(with_rows(tmp_path / "a.xlsx", empty + last)))
    assert f'{empty}<row><c r="A50000"' in members_of(tmp_path / "b.xlsx")[SHEET].decode()
    assert sizes[0] < 10_000


@pytest.mark.parametrize("options", [{}, {"columns": ["Name"]}], ids=["all", "column"])
def test_passing_over_blanks_changes_no_byte(options, tmp_path, monkeypatch):
    rng, text = random.Random(0), '<c t="inlineStr"><is><t>Text</t></is></c>'
    empty = '<c s="0"/>', '<c s="0" t="n"></c>\n', "<c><v/></c>"
    for _ in range(8):
        rows = [f"<row>{text.replace('Text', 'Name')}</row>"]
        for number in range(2, 25):
            cells = rng.choice(empty) * rng.choice([0, 0, 1, 300])
            cells += rng.choice(["", "", "", text, text.replace("<c", f'<c r="ZZ{number}"')])
            own = rng.choice(["", f' r="{number}"'])
            rows.append(
                f"<row{own}>{rng.choice(['', '', text])}{cells}</row>" if cells else f"<row{own}/>"
            )
        data = with_rows(tmp_path / "a.xlsx", "".join(rows))
        abridged = written(data, **options)
        with monkeypatch.context() as patch:
            patch.setattr(blanks, "_SHORTEST", 10**9)
            assert abridged == written(data, **options)
