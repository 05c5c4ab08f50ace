import ast
import subprocess
import sys
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import bayes_smooth

ROOT = Path(bayes_smooth.__file__).parent
LAYERS = [
    {"core"},
    {"algebra", "families", "formula", "plots", "files"},
    {"splines", "data"},
    {"terms"},
    {"modes"},
    {"choose", "integrations"},
    {"posterior"},
    {"results"},
    {"local"},
    {"engines"},
    {"inference"},
    {"comparison", "storage"},
    {"report"},
    {"api"},
    {"many", "sklearn"},
    {"__init__"},
    {"cli"},
    {"__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
FILES = sorted([*ROOT.rglob("*.py"), *ROOT.rglob("*.pyi")])


def module_of(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


def layer_of(module):
    return [*module.split("."), "__init__"][1]


MODULES = set(map(module_of, FILES))


@cache
def nodes_of(path):
    return list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))


def imported_by(path):
    """The package's modules that a file imports anywhere: at its top, in a function, or only for a type checker."""
    found, package = set(), module_of(path.with_name("__init__.py"))
    for node in nodes_of(path):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            found |= {inner if (inner := f"{source}.{alias.name}") in MODULES else source for alias in node.names}
    return found & MODULES


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_imports_point_down(path):
    own = layer_of(module_of(path))
    for module in imported_by(path):
        assert layer_of(module) == own or HEIGHT[layer_of(module)] < HEIGHT[own], f"{path.name} imports {module}"


def test_no_files_import_each_other_in_a_circle():
    imports = {module_of(path): imported_by(path) for path in FILES}
    # A circle has no order, and the sorter's error names its files.
    assert set(TopologicalSorter(imports).static_order()) == MODULES


def test_no_two_classes_share_a_name():
    names = Counter(node.name for path in FILES for node in nodes_of(path) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_smoothing_one_curve_loads_no_heavy_library():
    script = """
import sys, numpy as np, bayes_smooth as bs
x = np.linspace(0, 1, 200)
fit = bs.smooth(x, np.sin(6 * x) + np.random.default_rng(0).normal(0, 0.3, 200))
fit.fitted
print(*(name for name in ("pandas", "scipy") if name in sys.modules), end="|")
fit.predict(), bs.smooth(x, fit.fitted + np.cos(999 * x * x), method="reml").predict()
print(*(name for name in ("scipy",) if name in sys.modules), end="")
fit.predict(band="simultaneous"), fit.summary()
print(*(name for name in ("jax", "arviz", "numpyro", "matplotlib") if name in sys.modules), end="")
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "|"
