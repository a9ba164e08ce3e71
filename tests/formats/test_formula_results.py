"""A formula that reads a text's spelling keeps its result."""

import random
import warnings

import openpyxl
import pytest
import xlsxwriter

from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.office import expressions, workbook
from tests.formats.archives import archive, members_of

pytestmark = pytest.mark.version_independent
GERMAN = {"Yellow": "Gelb", "Red": "Rot", "Green": "Grün", "Dark blue": "Dunkelblau"}
YELLOW, RED, GREEN, BLUE = ALL = list(GERMAN)
READING = {
    'LEFT(A2,3)="Yel"': [YELLOW],
    'LEFT(A3,3)="Yel"': [],
    'IF(LEFT($A$2)="G",1,0)': [YELLOW],
    "MID(A3,2,2)": [RED],
    'LEFT(A2,3)&"..."="Yel..."': [YELLOW],
    'IF(LEFT(A2,3)="Yel",LEFT(A3,2)&"...","")': [YELLOW],
    'VLOOKUP(LEFT(A2,3),G:H,2,0)&"..."': [YELLOW],
    'SUMPRODUCT(--(RIGHT(A2:A5,2)="en"))': [GREEN],
    'FIND(" ",A5)': [BLUE],
    'LEFT(A5,FIND(" ",A5)-1)': [BLUE],
    'SUMPRODUCT(--ISNUMBER(SEARCH("L?u",A2:A5)))': [BLUE],
    'LEN(A4)-LEN(SUBSTITUTE(A4,"e",""))': [GREEN],
    "RIGHT(A2,LEN(A2)-1)": [YELLOW],
    'AND(LEN(A2)>1,A2<"M")': [YELLOW],
    "CODE(A2)+LEFT(A4,B2)": [YELLOW, GREEN],
    'COUNTIF(A2:A5,"Ge*")': [YELLOW],
    'SUM(SUMIFS(B:B,A:A,{"*t","*n"}))': [RED, GREEN],
    'COUNTIF(A2:A5,">M")': [YELLOW],
    'COUNTIF(A2:A5,"*"&A3&"*")': ALL,
    'A2<"M"': [YELLOW],
    "MATCH(A3,A2:A4)": [YELLOW, RED, GREEN],
    "RIGHT(C3&C4,2)": [RED, GREEN],
    'LEFT(C2,3)="Yel"': [YELLOW],
    "LEFT(D2,2)": [YELLOW],
    "RIGHT(Favourite,2)": [GREEN],
    "LEFT('All data'!A2:A3,1)": [YELLOW],
    'LEFT(INDEX(A:A,B2),1)="Y"': [YELLOW],
    'LEFT(VLOOKUP(B2,B2:C5,2,FALSE),1)="Y"': [YELLOW],
    'LEFT(INDIRECT("A"&B2),1)="Y"': [YELLOW],
    'LEFT(OFFSET(A1,B2,0),1)="Y"': [YELLOW],
    "_xlfn.LET(_xlpm.x,A4,LEFT(_xlpm.x,3))": [GREEN],
    'SUMPRODUCT(--(LEFT(Colours[Colour],1)="Y"))': [YELLOW],
}
ORDINARY = [
    'A2&" and "&UPPER(A3)', 'IF(A2="","",A2)', "IF(LEN(TRIM(A2&A3))=0,1,2)", "IF(LEN(D2),1)",
    'COUNTIF(A:A,"*")', 'COUNTIF(A:A,"?*")', 'COUNTIF(A:A,"<>"&A2)', 'SUMIF(B:B,">"&B2)',
    "VLOOKUP(A3,A2:B5,2,FALSE)", "VLOOKUP(B3,B2:C5,2)",
    "VLOOKUP(A4,A2:B5,2,FALSE())", "INDEX(A:A,MATCH(C2,A:A,0))", "A2=A3",
    'SUBSTITUTE(A5," ","_")', "LEFT(A2,100)", "LEN(A2)<=40", "LEFT(B2,1)", 'MATCH("zzz",A:A)',
    "LEFT(VLOOKUP(A2,A2:B5,2,0),1)", 'IF(D2="Done",1)', "E2", "+".join(["B2-B3"] * 1000),
    'LEFT(IF(A2=A3,"ab","cd"))', "SUM(B2:INDEX(B:B,3))*5%", 'TEXT(B2,"0.0")&A2',
    "UPPER(LEFT(A2))&MID(A2,2,999)", 'SUBSTITUTE(A2,"Ltd","")', "LEN(A2)", "LEN(A2)>5",
    "SUMPRODUCT(LEN(A2:A5))", 'LEN(A5)-LEN(SUBSTITUTE(A5," ",""))',
    'LEFT(A2,3)&"..."', 'IF(LEN(A5)>4,LEFT(A5,4)&"...",A5)', 'CONCATENATE("…",RIGHT(A3,B2))',
    'TRIM(LEFT(A5,FIND(" ",A5&" ")))&" [...]"', "LEFT(A5&A2,10)",
]  # fmt: skip


@pytest.fixture
def kept(tmp_path):
    """The colours that stay. Column C repeats them, and D adds to them."""

    def kept(*formulas, change=lambda sheet: None, edit=lambda xml: xml, columns=()):
        with xlsxwriter.Workbook(file := tmp_path / "a.xlsx") as book:
            sheet = book.add_worksheet("All data")
            sheet.add_table("A1:A5", {"name": "Colours", "columns": [{"header": "Colour"}]})
            book.define_name("Favourite", "='All data'!$A$4")
            for row, colour in enumerate(ALL, 2):
                sheet.write_row(f"A{row}", [colour, row, f"=A{row}", f'=C{row}&"!"'])
            sheet.write_column("E2", [f"={formula}" for formula in formulas])
            change(sheet)
        parts, part = members_of(file), "xl/worksheets/sheet1.xml"
        archive(file, parts | {part: edit(parts[part].decode())})
        reading = ReadOptions(
            columns, ["de"], "utf-8", None, None, False, True, replace_source=True
        )
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            package = workbook.parse(file.read_bytes(), "a.xlsx", reading)
            for text in package.texts:
                text.translation = GERMAN.get(text.tagged, text.tagged)
            (tmp_path / "b.xlsx").write_bytes(package.write())
        kept.warnings = [str(w.message) for w in caught if "cells of" not in str(w.message)]
        cells = openpyxl.load_workbook(tmp_path / "b.xlsx").active["A"]
        return [cell.value for cell in cells if cell.value in GERMAN]

    return kept


@pytest.mark.parametrize(("formula", "expected"), READING.items())
def test_only_a_text_that_would_change_a_result_stays(formula, expected, kept):
    assert kept(formula) == expected
    assert ["the formula of All data!E2" in w for w in kept.warnings] == [True] * bool(expected)


def test_ordinary_formulas_keep_nothing(kept):
    assert (kept(*ORDINARY), kept.warnings) == ([], [])


def test_a_count_of_characters_loses_its_stored_result_with_all_that_reads_it(kept, tmp_path):
    def change(sheet):
        formulas = "=LEN(A2)", '=IF(G2>5,"Long","Fine")', "=SUM(B2:B5)", "=LEN(B2)"
        formulas += "=OFFSET(B1,G2,0)", '=INDIRECT("G2")'
        results = 6, "Long", 14, 1, 7, 6
        for column, formula, result in zip("GHIJKL", formulas, results, strict=True):
            sheet.write_formula(f"{column}2", formula, None, result)

    assert kept(change=change) == []
    sheet = openpyxl.load_workbook(tmp_path / "b.xlsx", data_only=True).active
    assert [cell.value for cell in sheet["G2:L2"][0]] == [None, None, 14, 1, None, None]


def test_a_preview_that_decides_something_holds_its_text(kept):
    assert kept('LEFT(A2,3)&"..."', 'LEFT(A3,2)&"..."', 'IF(E2="Yel...",1,0)') == [YELLOW]


def test_only_a_result_whose_inputs_changed_is_lost(kept, tmp_path):
    stored = {
        'LEFT(A2,3)&"..."': "Yel...", 'LEFT(A3,2)&"..."': "Re...", "LEN(A2)": 6, "LEN(A3)": 3,
        'D2&" blue"': "Yellow! blue", "LEFT(A2,3)": "Yel",
    }  # fmt: skip

    def change(sheet):
        for row, (formula, result) in enumerate(stored.items(), 2):
            sheet.write_formula(f"G{row}", f"={formula}", None, result)

    assert kept(change=change) == [YELLOW]
    cells = openpyxl.load_workbook(tmp_path / "b.xlsx", data_only=True).active["G"][1:]
    assert [cell.value for cell in cells] == ["Yel...", None, 6, None, "Yellow! blue", "Yel"]


def test_a_formula_that_is_filled_down_reads_only_its_own_rows(kept):
    assert kept("LEFT(A2,3)", "LEFT(A3,3)", "1", "LEFT(A5,3)") == [YELLOW, RED, BLUE]

    def shared(xml):
        xml = xml.replace("<f>LEFT", '<f t="shared" ref="E2:E3" si="0">LEFT')
        return xml.replace("<f>1</f>", '<f t="shared" si="0"/>')

    assert kept("LEFT(A3,3)", "1", edit=shared) == [RED, GREEN]


def test_the_formulas_of_rules_count_too(kept):
    def change(sheet):
        sheet.conditional_format("B2:B4", {"type": "formula", "criteria": '=MID($A2,3,1)="e"'})
        sheet.data_validation("A5", {"validate": "custom", "value": "=CODE(RIGHT(A5))=101"})

    assert kept(change=change) == [GREEN, BLUE]


def test_a_key_stays_if_its_table_is_not_translated(kept):
    def change(sheet):
        sheet.write_row("G2", [RED, 7])

    assert kept("VLOOKUP(A3,G:H,2,0)", change=change) == []
    assert kept("VLOOKUP(A3,G:H,2,0)", change=change, columns=["Colour"]) == [RED]


@pytest.mark.parametrize(
    ("formulas", "stays"),
    [
        (["VLOOKUP(LEFT(G2,6),A:B,2,0)"], True),
        (["LEFT(G2,6)", "VLOOKUP(E2,A:B,2,0)"], True),
        (["LEFT(G2,6)", "COUNTIF(E2,A2)"], True),
        (["VLOOKUP(LEFT(A2,255),A:B,2,0)"], False),
    ],
)
def test_a_text_that_a_piece_of_another_meets_stays(formulas, stays, kept):
    assert kept(*formulas, change=lambda s: s.write("G2", f"{YELLOW} house")) == [YELLOW] * stays


def test_any_text_is_parsed_and_computed():
    chance = random.Random(0)
    parts = [*"(){},;:&+-*%=<\"' []!", "LEFT(", "LET(", "MID(", "SEARCH(", "A1", "2", "9E999", "x"]
    for _ in range(2000):
        formula = "".join(chance.choices(parts, k=chance.randrange(12)))
        value = expressions.value_of(expressions.parsed(formula, {"x": "x&A1"}), "Red")
        assert isinstance(value, str | int | float | None), formula
