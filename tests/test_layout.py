"""Holds every file's imports to the order in layers.txt."""

import ast
import graphlib
import re
from collections import Counter
from functools import cache
from importlib import metadata
from pathlib import Path

import pytest

pytestmark = pytest.mark.version_independent
ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "accel_pipelines"
FILES = [file.relative_to(PACKAGE) for file in sorted(PACKAGE.rglob("*.py"))]


def parts_from_the_top():
    lines = (ROOT / "tests/layers.txt").read_text().splitlines()
    return [Path(name) for line in lines for name in line.partition("#")[0].split()]


PARTS = parts_from_the_top()


def part_of(file):
    return file if file in PARTS or not file.parent.name else file.parent


@cache
def imported_files(file):
    return set(_imported_files(file))


def _imported_files(file):
    for node in ast.walk(ast.parse((PACKAGE / file).read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{file} has a relative import"
            for alias in node.names:
                top, *names = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if top == PACKAGE.name:
                    paths = ["/".join(names), "/".join(names[:-1])]
                    forms = [form for x in paths for form in (f"{x}.py", Path(x, "__init__.py"))]
                    yield next(Path(form) for form in forms if Path(form) in FILES)


def test_the_table_names_every_part():
    assert sorted(PARTS) == sorted(set(map(part_of, FILES)))


def test_imports_point_down_the_table():
    rank = PARTS.index
    upward = [
        (file, other)
        for file in FILES
        for other in imported_files(file)
        if rank(part_of(other)) < rank(part_of(file))
    ]
    assert upward == []


def reached_from(folder):
    """Each file that its files import, at any remove and at any time."""
    found, new = set(), {file for file in FILES if Path(folder) in file.parents}
    while new:
        found |= new
        new = {other for file in new for other in imported_files(file)} - found
    return found


@pytest.mark.parametrize("folder", ["formats", "memory"])
def test_formats_and_the_memory_import_no_model(folder):
    tops = {file.parts[0] for file in reached_from(folder)}
    assert "translate" in tops
    assert not tops & {"dropin", "engine", "factory.py", "kernels", "models", "weights"}


def test_no_folder_is_a_long_flat_list():
    assert max(Counter(file.parent for file in FILES).values()) < 30


def test_no_class_name_means_two_things():
    nodes = (node for file in FILES for node in ast.walk(ast.parse((PACKAGE / file).read_text())))
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_modules_import_each_other():
    graph = {file: set(imported_files(file)) for file in FILES}
    assert Path("kernels/cpu/gemm/formats.py") in graph[Path("kernels/cpu/gemm/microkernel.py")]
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)


def test_every_dependency_has_a_floor():
    requirements = [each for each in metadata.requires("accel-pipelines") if "'test'" not in each]
    unbounded = [each for each in requirements if not re.search("[>=]=", each.partition(";")[0])]
    assert len(requirements) > 10 and not unbounded
