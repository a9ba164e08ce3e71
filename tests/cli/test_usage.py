"""Help, wrong calls, and the words of each front end."""

import ast
import inspect
import re
from importlib import metadata
from pathlib import Path

import pytest

import accel_pipelines
from accel_pipelines.cli.main import main
from accel_pipelines.cli.parser import make_parser
from accel_pipelines.common.processes import in_new_process
from accel_pipelines.common.wording import FrontEnd, Option, speaking_as, thread_for

pytestmark = pytest.mark.version_independent
COMMANDS = make_parser().commands
PACKAGE = Path(accel_pipelines.__file__).parent


def ended(capsys, *arguments):
    with pytest.raises(SystemExit) as end:
        main(arguments)
    return end.value.code, *capsys.readouterr()


def test_the_version(capsys):
    version = metadata.version("accel-pipelines")
    assert ended(capsys, "--version") == (0, f"accel-pipelines {version}\n", "")


@pytest.mark.parametrize("name", COMMANDS)
def test_help_starts_with_an_example_and_explains_each_option_in_a_short_group(name, capsys):
    code, shown, _ = ended(capsys, name, "--help")
    assert code == 0 and shown.startswith(f"Example:\n  accel-pipelines {name}")
    groups = COMMANDS[name].groups().values()
    assert max(map(len, groups)) <= 13
    assert all(action.help for group in groups for action in group)


@pytest.mark.parametrize(
    ("call", "problem", "hint"),
    [
        ("", "required: COMMAND", "`accel-pipelines --help`"),
        ("translat a", "'translat' is no command", "Did you mean 'translate'?"),
        ("--verison", "'--verison' is no option", "Did you mean '--version'?"),
        ("translate a --ouput b", "'--ouput' is no option", "Did you mean '--output'?"),
        ("translate a -o b --colum=c", "is no option", "Did you mean '--column'?"),
        ("translate a b -o c", "'b' was not expected", "`accel-pipelines translate --help`"),
        ("translate --ray a -o b", "required: INPUT", "For example: accel-pipelines translate "),
        ("translate a -o b --beams 0", "--beams: '0' is not a whole number", "--help"),
        ("serve --precision int7", "invalid choice", "`accel-pipelines serve --help`"),
    ],
)
def test_a_wrong_call_gets_one_line_and_a_hint(call, problem, hint, capsys):
    code, shown, errors = ended(capsys, *call.split())
    first, second = errors.splitlines()
    assert (code, shown) == (2, "") and problem in first and hint in second


def test_a_value_may_look_like_an_option():
    parse = make_parser().parse_args
    assert parse(["translate", "a", "-o", "b", "--protect=--x"]).protect == ["--x"]
    assert parse(["translate", "-o", "b", "--", "--a"]).input == "--a"


@pytest.mark.parametrize(
    ("front_end", "words"),
    [
        (FrontEnd.COMMAND, ["--to de", "--overwrite", "--include '*.json'", "advice"]),
        (FrontEnd.PYTHON, ["tgt_lang='de'", "overwrite=True", "include='*.json'", "advice"]),
        (FrontEnd.REQUEST, ["the field target de", "the server's --overwrite"]),
    ],
)
def test_an_option_is_named_in_its_front_ends_words(front_end, words):
    with speaking_as(front_end):
        found = [Option.TO("de"), f"{Option.OVERWRITE}", Option.INCLUDE("*.json")]
        found += filter(None, [Option.FORMAT.advice("advice")])
    assert found[:2] + found[2:] * (len(found) == 4) == words


def test_threads_and_processes_speak_as_their_starter():
    found = []
    with speaking_as(FrontEnd.COMMAND):
        (thread := thread_for(lambda: found.append(str(Option.TO)))).start()
        found.append(in_new_process(str, Option.TO))
    thread.join()
    assert found == ["--to", "--to"] and str(Option.TO) == "tgt_lang"


def test_each_option_is_a_real_flag_and_a_real_keyword():
    actions = [
        own for each in COMMANDS.values() for group in each.groups().values() for own in group
    ]
    assert {each.flag for each in Option} <= {
        flag for own in actions for flag in own.option_strings
    }
    names = "translate_file", "transcribe_file", "evaluate", "adapt", "pipeline"
    functions = [getattr(accel_pipelines, name) for name in names]
    keywords = {name for each in functions for name in inspect.signature(each).parameters}
    keywords |= {"endpoint", "local_files_only"}  # among the further ones
    named = {each.keyword.partition("=")[0] for each in Option if each is not Option.MODEL}
    assert named <= keywords


def test_no_message_outside_the_command_spells_a_flag():
    flag = re.compile(rf"(?<![\w-])({'|'.join(each.flag for each in Option)})(?![\w-])")
    found = []
    for file in PACKAGE.rglob("*.py"):
        if file.parent.name != "cli":
            nodes = list(ast.walk(ast.parse(file.read_text("utf-8"))))
            docstrings = [each.value for each in nodes if isinstance(each, ast.Expr)]
            texts = [n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
            found += [own for own in map(str, texts) if " " in own and flag.search(own)]
    assert [each for each in found if "nbconvert" not in each] == []
