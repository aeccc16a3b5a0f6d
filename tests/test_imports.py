"""Imports go one way: a package imports only from the layers before its own. See docs/architecture.md."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import dpngram
import dpngram_kernels

# Packages in the same string are independent of one another.
LAYERS = [
    "errors",
    "settings arrays",
    "formats",
    "storage",
    "runtime filterbank",
    "voice_activity",
    "recordings",
    "segments",
    "features",
    "matches",
    "labels",
    "asr",
    "terms",
    "transcription",
    "run",
    "queries acoustic_models phones evaluation exports report plots",
    "review_server",
    "discovery",
    "planning sweeps",
    "cli",
    "__init__ __main__",
]
LAYER_INDICES = {package: index for index, layer in enumerate(LAYERS) for package in layer.split()}
ROOT = Path(dpngram.__file__).parent


def list_imports(node):
    """Yield the dotted name of everything that `node` imports at run time, also inside functions."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from (alias.name for alias in child.names)
        elif isinstance(child, ast.ImportFrom):
            assert not child.level, "imports must be absolute"
            yield from (f"{child.module}.{alias.name}" for alias in child.names)
        elif not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield from list_imports(child)


def find_violations(package, source):
    imported = {
        f"{name}.__init__".split(".")[1]
        for name in list_imports(ast.parse(source))
        if name.split(".")[0] == "dpngram"
    }
    return {
        name
        for name in imported - {package}
        if LAYER_INDICES.get(name, len(LAYERS)) >= LAYER_INDICES[package]
    }


def test_a_package_imports_only_from_earlier_layers():
    violations = {
        str(path.relative_to(ROOT)): find_violations(
            path.relative_to(ROOT).parts[0].removesuffix(".py"), path.read_bytes()
        )
        for path in ROOT.rglob("*.py")
    }
    assert {path: names for path, names in violations.items() if names} == {}


@pytest.mark.parametrize(
    ("package", "source", "expected"),
    [
        ("runtime", "from dpngram.matches.tiles import TilePlan", {"matches"}),
        ("phones", "def load():\n    from dpngram import exports", {"exports"}),
        ("terms", "import dpngram", {"__init__"}),
        ("terms", "from dpngram import Run", {"Run"}),
        ("terms", "import dpngram.matches.pruning, dpngram.terms.seed_growth.ranking", set()),
    ],
)
def test_violations_are_detected(package, source, expected):
    assert find_violations(package, source) == expected


def test_the_kernels_do_not_import_the_pipeline():
    paths = Path(dpngram_kernels.__file__).parent.rglob("*.py")
    imported = {name.split(".")[0] for path in paths for name in list_imports(ast.parse(path.read_bytes()))}
    assert imported.isdisjoint({"dpngram", "dask", "distributed", "zarr"})


def test_no_package_has_the_name_of_a_public_function():
    assert LAYER_INDICES.keys() & set(dir(dpngram)) == {"phones"}


def test_reading_a_run_imports_no_slow_library():
    script = "import sys, dpngram.run; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert set(modules.split()).isdisjoint({"distributed", "av", "numba", "scipy"})
