"""The records that give each term's columns at any rows. A new kind of term is one more line in `COLUMNS`."""

from typing import Any

from bayes_smooth.core.arrays import Array
from bayes_smooth.splines.basis import Basis, Style
from bayes_smooth.splines.bspline import BSplines
from bayes_smooth.splines.surfaces import ThinPlate
from bayes_smooth.splines.warp import Warp
from bayes_smooth.storage.record import record
from bayes_smooth.terms.layout import Layout, Term
from bayes_smooth.terms.level_curves import LevelCurves
from bayes_smooth.terms.levels import Levels
from bayes_smooth.terms.parametric import Parametric
from bayes_smooth.terms.plate import Plate
from bayes_smooth.terms.spline import Spline
from bayes_smooth.terms.tensor import Tensor


def _basis(
    breaks: Array, pieces: Array, wraps: bool, fineness: Array | None = None, waves: Array | None = None, **style: Any
) -> Basis:
    splines = BSplines(breaks=breaks, pieces=pieces, wraps=wraps)
    return Basis(style=Style(**style), splines=splines, fineness=fineness, waves=waves)


def _surface(variables: Any, **plate: Any) -> Plate:
    return Plate(variables=variables, plate=ThinPlate(**plate))


_STYLE = {field: f"style.{field}" for field in ("basis", "degree", "penalty", "order")}
_PIECES = {field: f"splines.{field}" for field in ("breaks", "pieces", "wraps")}
_PLATE = {field: f"plate.{field}" for field in ("origin", "length", "centres")}

COLUMNS = [
    record("terms", Layout, "dense grouped"),
    record("term", Term, "label source by level lam df transform penalties profile siblings is_selected predictor"),
    record("products", Parametric, "names products mixing"),
    record("levels", Levels, "factors counts seen slope random is_sparse"),
    record("level_curves", LevelCurves, "factors counts seen is_sparse lines curve bends roughness is_gained"),
    record("spline", Spline, "variables basis warp"),
    record("warp", Warp, "centre scale"),
    record("tensor", Tensor, "variables bases without"),
    record("surface", Plate, "variables", _surface, **_PLATE),
    record("bsplines", Basis, "fineness waves", _basis, **_STYLE, **_PIECES),
]
