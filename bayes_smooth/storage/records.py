"""What a model file may hold. Names and fields here are the format, and outlive the classes that they map to.

To change a stored type: raise VERSION, edit RECORDS and docs/saving.md, add the step from the last version to
MIGRATIONS, and run tests/storage/keep.py. The files of earlier versions stay in the tests, and must still pass.
"""

from collections.abc import Callable
from typing import Any

from bayes_smooth.algebra.arrowhead import Arrow, Factor
from bayes_smooth.choose.noise_curve import NoiseCurve
from bayes_smooth.choose.scatter import Scatter
from bayes_smooth.core.columns import Kind
from bayes_smooth.data import frame, schema
from bayes_smooth.families import FAMILIES
from bayes_smooth.formula import calls as formula
from bayes_smooth.formula import expression
from bayes_smooth.local import additive, backfitting, likelihood, polynomial, request, sample, windows
from bayes_smooth.local.additive_smoother import AdditiveSmoother
from bayes_smooth.local.fit import LocalFit
from bayes_smooth.local.lone_smoother import LoneSmoother
from bayes_smooth.modes.factored import Influence
from bayes_smooth.modes.spectrum import Spectrum
from bayes_smooth.posterior import draws, interface, mixture, nodes, priors
from bayes_smooth.posterior.sampling import convergence
from bayes_smooth.results.fitted_model import FittedModel, NoRows
from bayes_smooth.results.quantity import Contrast, Quantity
from bayes_smooth.results.spline_smoother import Correlation, SplineSmoother
from bayes_smooth.splines import basis, bspline, surfaces
from bayes_smooth.storage.version_1 import FirstMixture, from_version_1
from bayes_smooth.terms import layout, parametric
from bayes_smooth.terms.levels import Levels
from bayes_smooth.terms.penalty import Penalty
from bayes_smooth.terms.plate import Plate
from bayes_smooth.terms.spline import Spline
from bayes_smooth.terms.tensor import Tensor

VERSION = 2

# MIGRATIONS[v] takes a record's name and fields in version v to those in version v + 1.
MIGRATIONS: dict[int, Callable[[str, dict[str, Any]], tuple[str, dict[str, Any]]]] = {1: from_version_1}

RECORDS: dict[str, tuple[type, str]] = {
    "fit": (FittedModel, "schema smoother n dropped rows"),
    "schema": (schema.Schema, "formula family predictors weights_name mean_weight noise serial extras"),
    "formula": (formula.Formula, "text response smooths parametric random offsets intercept"),
    "expression": (expression.Expression, "label operation operands"),
    "smooth_call": (formula.SmoothCall, "kind variables options by"),
    "random_effect": (formula.RandomEffect, "factors slope"),
    "predictor": (schema.Predictor, "name kind low high fixed"),
    "column_kind": (Kind, "name levels zone"),
    **{name: (type(family), "link") for name, family in FAMILIES.items()},
    # From coefficients to curves.
    "layout": (layout.Layout, "dense grouped"),
    "term": (layout.Term, "label source by level lam df transform penalties profile"),
    "parametric": (parametric.Parametric, "names products mixing"),
    "levels": (Levels, "factors counts seen slope random"),
    "spline": (Spline, "variables basis"),
    "tensor": (Tensor, "variables bases"),
    "surface": (Plate, "variables plate"),
    "thin_plate": (surfaces.ThinPlate, "origin length centres"),
    "basis": (basis.Basis, "style splines"),
    "basis_style": (basis.Style, "basis degree penalty order"),
    "bsplines": (bspline.BSplines, "breaks pieces wraps"),
    # Spline fits.
    "spline_fit": (
        SplineSmoother,
        "schema layout posterior method n deviance priors origin converged sampling notes noise serial scatter "
        "deviations",
    ),
    "noise_curve": (NoiseCurve, "formula layout mean spread limits is_sampled converged"),
    "correlation": (Correlation, "number rho lower upper"),
    "scatter": (Scatter, "correlation factor"),
    "no_rows": (NoRows, "reason input sample"),
    "quantity": (Quantity, "columns term derivative contrast scale"),
    "contrast": (Contrast, "key first second"),
    "mixture": (mixture.Mixture, "parts shares dof plug_in count seed known_shape serial"),
    "first_mixture": (FirstMixture, "parts shares dof plug_in count seed known_shape serial sources"),
    "diagonal_nodes": (nodes.DiagonalNodes, " ".join(nodes.DiagonalNodes._fields)),
    "factored_node": (nodes.FactoredNode, "mean factor influence log_lam scale"),
    "sampled_posterior": (draws.Draws, "draws gram penalty seed"),
    "penalty": (Penalty, "diagonals"),
    "draws": (interface.DrawTable, "coefficients log_lam shape serial"),
    "convergence": (convergence.Convergence, "sampler chains draws r_hat curve_ess lam_ess trouble"),
    "spectrum": (Spectrum, "seen roughness target half energy floor n free centre rotation"),
    "influence": (Influence, "inverse edf trace_of_square"),
    "arrow_matrix": (Arrow, "corner border blocks"),
    "arrow_factor": (Factor, "lower coupling block_root"),
    "half_student_prior": (priors.HalfStudent, "centre dof rise"),
    "tabulated_prior": (priors.Tabulated, "log_lam log_density"),
    # Local fits, which predict from their rows.
    "lone_local_fit": (LoneSmoother, "frame method seed follows_noise fit request"),
    "additive_local_fit": (AdditiveSmoother, "frame method seed follows_noise fit"),
    "frame": (frame.Frame, "schema used response input whitener"),
    "rows": (schema.Points, "columns count present index weights"),
    "sorted_rows": (sample.SortedRows, "x y weights order"),
    "nodes": (sample.CondensedRows, "x y weights starts block"),
    "local_request": (request.LocalRequest, "call window choice robust scales"),
    "window": (windows.Window, "span bandwidth degree kernel distance profile"),
    "local_likelihood": (likelihood.LocalLikelihood, "family shape anchor limits"),
    "local_polynomial": (polynomial.LocalPolynomial, "sample window likelihood nodes degree robustness noise"),
    "local_solution": (LocalFit, "sample likelihood robustness polynomial"),
    "local_term": (additive.LocalTerm, "request sample starts source transform free"),
    "additive_model": (additive.Additive, "frame others layout terms"),
    "backfit": (backfitting.Backfit, "sample likelihood robustness model windows lam weights gram cross operator"),
}
