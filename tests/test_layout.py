"""The rules of the source tree, and tests of the checker that holds it to them."""

import ast
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import PurePosixPath

import pytest

from .conftest import ROOT

LAYERS = ["cli", "viewers", "exports", "training", "stream", "trackers", "engines", "scene"]
MAX_FILES_IN_A_FOLDER = 13


def module_name(path):
    return ".".join(("livemesh", *PurePosixPath(path).with_suffix("").parts)).removesuffix(".__init__")


def within(module, package):
    return f"{module}.".startswith(f"{package}.")


def imported_names(path, source):
    """The absolute dotted name of all that a file imports, in functions and under `TYPE_CHECKING` too."""
    package = ".".join(("livemesh", *PurePosixPath(path).parent.parts))
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def import_graph(sources):
    """The names that each module imports, from the text of each file by its path."""
    return {module_name(path): set(imported_names(path, source)) for path, source in sources.items()}


def imports_between(graph, importers, imported):
    return sorted(
        f"{module} imports {name}"
        for module, names in graph.items()
        for name in names
        if within(module, importers) and within(name, imported)
    )


def upward_imports(graph):
    return [
        found
        for depth, layer in enumerate(LAYERS)
        for above in LAYERS[:depth]
        for found in imports_between(graph, f"livemesh.{layer}", f"livemesh.{above}")
    ]


def argparse_below_cli(graph):
    return [found for layer in LAYERS[1:] for found in imports_between(graph, f"livemesh.{layer}", "argparse")]


def imports_between_observe_and_solve(graph):
    observe = "livemesh.stream.observe"
    solve = "livemesh.stream.solve"
    return imports_between(graph, observe, solve) + imports_between(graph, solve, observe)


def modules_run_by(graph, importer, name):
    """The module that holds `name`, and the packages on the way to it that the importer is not itself inside."""
    parts = name.split(".")
    chain = [module for n in range(len(parts)) if (module := ".".join(parts[: n + 1])) in graph]
    return {*chain[-1:], *(package for package in chain if not within(importer, package))} - {importer}


def import_cycle(graph):
    """The modules of one cycle, if there is any."""
    needs = {
        module: sorted({run for name in names for run in modules_run_by(graph, module, name)})
        for module, names in graph.items()
    }
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def crowded_folders(paths):
    counts = Counter(str(path.parent) for path in map(PurePosixPath, paths) if path.name != "__init__.py")
    return {folder: count for folder, count in counts.items() if count > MAX_FILES_IN_A_FOLDER}


@pytest.fixture(scope="module")
def source_paths():
    files = (path for layer in LAYERS for path in sorted((ROOT / layer).rglob("*")))
    return [path.relative_to(ROOT).as_posix() for path in files if path.suffix in (".py", ".js", ".mjs")]


@pytest.fixture(scope="module")
def graph(source_paths):
    python = (path for path in source_paths if path.endswith(".py"))
    return import_graph({path: (ROOT / path).read_text(encoding="utf-8") for path in python})


@pytest.mark.parametrize("rule", [upward_imports, import_cycle, argparse_below_cli, imports_between_observe_and_solve])
def test_the_source_has_no(rule, graph):
    assert rule(graph) == []


def test_no_folder_is_a_long_flat_list(source_paths):
    assert crowded_folders(source_paths) == {}


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("scene/a.py", "from ..engines.store import ModelStore"),
        ("scene/a.py", "from .. import engines"),
        ("scene/a.py", "from livemesh import engines"),
        ("scene/a.py", "from livemesh.engines import store"),
        ("scene/a.py", "import os, livemesh.engines.store as store"),
        ("scene/a.py", "def f():\n    from ..cli import main"),
        ("scene/__init__.py", "from .. import engines"),
        ("engines/open/a.py", "from ...trackers import body"),
    ],
)
def test_every_spelling_of_an_upward_import_is_seen(path, source):
    assert len(upward_imports(import_graph({path: source}))) == 1


def test_downward_imports_and_namesakes_of_layers_are_allowed():
    source = "from ... import scene\nfrom .. import training\nfrom . import cli\nimport stream"
    assert upward_imports(import_graph({"engines/open/a.py": source})) == []


@pytest.mark.parametrize(
    "sources",
    [
        {"scene/a.py": "from . import b", "scene/b.py": "def f():\n    from .a import x"},
        {"scene/a.py": "import livemesh.scene.b", "scene/b.py": "from .c import x", "scene/c.py": "from .a import *"},
        {"scene/__init__.py": "from .a import x", "scene/a.py": "from . import CONSTANT"},
        {"scene/a.py": "from .p.b import x", "scene/p/b.py": "", "scene/p/__init__.py": "from ..a import y"},
    ],
)
def test_cycles_are_seen(sources):
    assert import_cycle(import_graph(sources))


def test_a_package_may_gather_its_own_modules():
    sources = {"scene/__init__.py": "from . import a, b", "scene/a.py": "from . import b", "scene/b.py": ""}
    assert import_cycle(import_graph(sources)) == []


@pytest.mark.parametrize("source", ["import argparse", "from argparse import Namespace"])
def test_argparse_is_allowed_only_in_cli(source):
    assert argparse_below_cli(import_graph({"exports/a.py": source}))
    assert not argparse_below_cli(import_graph({"cli/a.py": source}))


def test_observe_and_solve_may_share_only_what_is_outside_both():
    assert imports_between_observe_and_solve(import_graph({"stream/observe/a.py": "from .. import solve"}))
    assert imports_between_observe_and_solve(import_graph({"stream/solve/a.py": "from ..observe.b import x"}))
    assert not imports_between_observe_and_solve(import_graph({"stream/solve/a.py": "from ..observer import x"}))


def test_a_folder_may_hold_thirteen_files_beside_its_init():
    paths = ["scene/__init__.py", "scene/inner/a.py", *(f"scene/m{n}.py" for n in range(13))]
    assert crowded_folders(paths) == {}
    assert crowded_folders([*paths, "scene/more.py"]) == {"scene": 14}
