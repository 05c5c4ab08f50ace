import ast
import subprocess
import sys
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
    {"inference"},
    {"api"},
    {"comparison", "many", "storage", "sklearn"},
    {"report"},
    {"cli", "__init__"},
    {"__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
# These methods of Fit only hand the fit to a layer above, which they import when they are called.
FORWARDED = {("api/fit.py", "storage"), ("api/fit.py", "report"), ("comparison/compare.py", "report")}


@pytest.mark.parametrize("path", sorted(ROOT.rglob("*.py")), ids=lambda path: path.relative_to(ROOT).as_posix())
def test_imports_point_down(path):
    name, tree = path.relative_to(ROOT), ast.parse(path.read_text(encoding="utf-8"))
    own = Path(name.parts[0]).stem
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("bayes_smooth."):
            other = node.module.split(".")[1]
            is_forwarded = (name.as_posix(), other) in FORWARDED and node not in tree.body
            assert other == own or HEIGHT[other] < HEIGHT[own] or is_forwarded, f"{name} imports {node.module}"


def test_smoothing_one_curve_loads_no_heavy_library():
    script = """
import sys, numpy as np, bayes_smooth as bs
x = np.linspace(0, 1, 200)
fit = bs.smooth(x, np.sin(6 * x) + np.random.default_rng(0).normal(0, 0.3, 200))
fit.fitted
print(*(name for name in ("pandas", "scipy") if name in sys.modules), end="|")
fit.predict(band="simultaneous"), fit.summary()
print(*(name for name in ("jax", "arviz", "numpyro", "matplotlib") if name in sys.modules), end="")
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "|"
