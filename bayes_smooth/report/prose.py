"""A fit as the methods paragraph of a paper."""

from collections import defaultdict
from importlib.metadata import version
from typing import Any

from bayes_smooth.choose.methods import BAYESIAN
from bayes_smooth.local.smoother import LocalSmoother
from bayes_smooth.posterior.priors import HalfStudent
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.noise_remarks import noise_remarks
from bayes_smooth.results.spline_smoother import SplineSmoother
from bayes_smooth.terms.level_curves import LevelCurves
from bayes_smooth.terms.levels import Levels
from bayes_smooth.terms.plate import Plate
from bayes_smooth.terms.spline import Spline

_CRITERIA = {
    "reml": "restricted maximum likelihood (REML)",
    "ml": "maximum likelihood",
    "gcv": "generalized cross-validation",
    "gcv_squared": "generalized cross-validation of the squared error",
    "cv": "leave-one-out cross-validation",
    "cp": "Mallows's Cp",
    "aicc": "the corrected AIC",
    "plugin": "a plug-in rule",
}
_BASES = {"bspline": "B-spline", "truncated": "truncated-power spline"}


def methods_paragraph(fit: FittedModel) -> str:
    family, smoother = fit.schema.family, fit.smoother
    is_spline = isinstance(smoother, SplineSmoother)
    name = family.title.replace("_", " ")
    name = name.title() if name in ("gaussian", "poisson", "student") else name
    dropped = f", after dropping {fit.dropped:,} with a missing value or a zero weight" * bool(fit.dropped)
    weighted = " weighted" * (fit.frame.used.weights is not None)
    terms, is_open = _terms(smoother)
    sentences = [
        f"We fitted the model {fit.schema.formula.text} to {fit.n:,}{weighted} observations{dropped}, with a {name} "
        f"response and the {family.link} link.",
        *(f"The predictor of its {one} was {other.text.lstrip('~ ')}." for one, other in fit.schema.formula.others),
        *terms,
    ]
    if (noise := smoother.noise) is not None:
        along = noise.formula.text.lstrip("~ ") if is_spline else "a function of the predictors"
        sentences.append(f"The log of the noise's standard deviation was modelled as {along}.")
    if isinstance(smoother, SplineSmoother):
        sentences += noise_remarks(smoother, fit.schema)
    elif isinstance(smoother, LocalSmoother):
        sentences += smoother.noise_notes
    if isinstance(smoother, SplineSmoother) and fit.smoother.method in BAYESIAN:
        is_default = all(isinstance(prior, HalfStudent) for prior in smoother.priors)
        priors = "half-Student priors on the size of each penalized part" if is_default else "priors of our choosing"
        how = "by quadrature" if smoother.sampling is None else "by Markov chain Monte Carlo"
        sentences += [f"The smoothing parameters were integrated out {how}, under {priors}."] * is_open
        sentences += [str(smoother.sampling or ""), "Estimates are posterior means, with 95% credible intervals."]
    else:
        sentences += [
            f"Smoothness was chosen by {_CRITERIA.get(fit.smoother.method, fit.smoother.method.upper())}."
        ] * is_open
        basis = "take the smoothing parameters as known" if is_spline else "allow for smoothing bias"
        sentences += [f"The 95% intervals {basis}."] * bool(terms)
    sentences += [
        f"The fit has {fit.smoother.edf:.1f} effective degrees of freedom."
        + " It did not converge." * (not fit.smoother.converged),
        "Terms were tested by the restricted likelihood ratio (Crainiceanu and Ruppert 2004)"
        + ("" if is_spline else ", with a penalized spline in place of each local term")
        + ("." if family.is_least_squares else ", on the null model's working residuals."),
        f"Computations used bayes-smooth {version('bayes-smooth')}.",
    ]
    return " ".join(filter(None, sentences))


def _terms(smoother: Any) -> tuple[list[str], bool]:
    """A sentence for each kind of term, and whether the data had any say in its smoothness."""
    found, is_open, table = defaultdict[str, list[str]](list), False, smoother.terms()
    if isinstance(smoother, SplineSmoother):
        terms, requests = smoother.layout.terms, []
    elif hasattr(smoother, "request"):
        terms, requests = (), [smoother.request]
    else:
        terms, requests = smoother.fit.model.others.terms, [term.request for term in smoother.fit.model.terms]
    for term in (term for term in terms if len(term.penalties)):
        fixed = f", with df fixed at {term.df:g}" if term.df is not None else ", with λ fixed" * bool(term.lam)
        varied = ", whose strength varied along the curve" * (term.profile is not None)
        varied += ", as a departure from the shared curve" * bool(term.siblings)
        varied += ", which could shrink to nothing" * term.is_selected
        found[_described(term.source) + varied + fixed].append(term.label)
        is_open |= not fixed
    for request in requests:
        window, sizes = request.window, [f"{name} {value:.3g}" for name, value in table[request.label].items()]
        kind = f"a {'robust ' * request.robust}local polynomial of degree {window.degree}"
        found[f"{kind}, with the {window.kernel} kernel and {', '.join(sizes[1:])}"].append(request.label)
        is_open |= request.choice is not None
    return [
        f"Each of {', '.join(others)} and {last} was {kind}." if others else f"The term {last} was {kind}."
        for kind, (*others, last) in found.items()
    ], is_open


def _described(source: Any) -> str:
    if isinstance(source, LevelCurves):
        curve = " and a penalized curve" * (source.curve is not None)
        names = ", ".join(source.lines.names)
        return f"a set of correlated normal effects ({names}){curve} for each of {len(source.seen):,} groups"
    if isinstance(source, Levels):
        return f"a normal random effect with {len(source.seen):,} groups"
    if not isinstance(source, Spline):
        kind = "thin-plate spline" if isinstance(source, Plate) else "tensor product of cubic splines"
        return f"a penalized {kind} with {source.width} basis functions"
    style = source.basis.style
    penalty = f"{style.penalty} penalty" + f" of order {style.order}" * (style.penalty != "ridge")
    basis = _BASES.get(style.basis, f"{style.basis} spline")
    scale = ", on a logarithmic scale that was chosen by marginal likelihood" * (source.warp is not None)
    return f"a {basis} of degree {style.degree} with {len(source.basis.knots)} interior knots and a {penalty}{scale}"
