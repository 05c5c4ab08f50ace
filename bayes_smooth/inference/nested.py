"""Whether some terms add to a model: the null is fitted by REML, and they are tested on its working residuals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.quadrature import shares_of
from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.noise_curve import ROUGH_TOLERANCE, fit_noise_curve
from bayes_smooth.choose.shared_errors import SharedErrors
from bayes_smooth.core.arrays import Array
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.series import log_prior
from bayes_smooth.inference.directions import directions, eased_step, is_exact_fit, tested_precision
from bayes_smooth.inference.ratio import Projections, p_value
from bayes_smooth.inference.submodels import Dropped, Submodels, may_hold_weights
from bayes_smooth.modes.best import best_mode, factored_mode
from bayes_smooth.modes.building import model_from
from bayes_smooth.modes.general import LaplaceMode
from bayes_smooth.modes.likelihood import RowLosses
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.pseudo_rows import likelihood_of
from bayes_smooth.terms.layout import Layout, Term
from bayes_smooth.terms.parametric import INTERCEPT

# A warp of x is the best of about this many scales.
_SCALES_TRIED = 4


@dataclass(frozen=True)
class Nested:
    """Tests within the larger model, `fitted`. Its noise curve and ρ are in doubt, and are not simply held."""

    fitted: Choice
    _submodels: dict[float | None, Submodels] = field(default_factory=dict, init=False)

    def adds(self, frame: Frame, null: Sequence[Term], added: Sequence[Term], dropped: Dropped | None = None) -> float:
        """The p-value of the `added` terms, with Bonferroni's allowance if one of them chose its own scale for x.

        If the null is the fitted model less some columns, they are named in `dropped`, and no rows need be read.
        """
        p = self._under_noise(frame, null, added, dropped)
        return float(np.minimum(_SCALES_TRIED * p, 1)) if any(term.warp for term in added) else p

    def _under_noise(self, frame: Frame, null: Sequence[Term], added: Sequence[Term], dropped: Dropped | None) -> float:
        """The p-value of the `added` terms, on a `frame` that is weighted and whitened as the larger model's is.

        The larger model's noise curve gives most weight to the rows that its own chance wiggles fit best, so the curve
        is fitted again under the null. But the null's curve can take a real bump for noise. So the test at the larger
        model's curve still counts, for half its log p. With plenty of rows the curve is held.
        """
        if not any(term.source.width for term in null if not getattr(term.source, "random", False)):
            null = [replace(null[0], source=INTERCEPT)]
        added = [replace(term, label=f"+{term.label}", siblings=()) for term in added]
        held, noise = self._averaged(frame, null, added, dropped), self.fitted.noise
        is_shared = isinstance(self.fitted.serial, SharedErrors)
        if noise is None or math.isnan(held) or is_shared or may_hold_weights(self.fitted.model):
            return held
        even = frame.weighted(noise.even.frame.used.weights)
        frame = fit_noise_curve(best_mode(_model(even, null)), noise.curve.formula, ROUGH_TOLERANCE)[0].model.frame
        return min(self._averaged(frame, null, added), math.sqrt(held))

    def _averaged(
        self, frame: Frame, null: Sequence[Term], added: Sequence[Term], dropped: Dropped | None = None
    ) -> float:
        """Over the posterior of ρ, if there is one, as the t test averages the z test over that of σ."""
        serial, total = self.fitted.serial, 0.0
        for share, a in [(1.0, None)] if serial is None else self._correlations:
            if share > total / 100:
                if dropped is None or (p := self._within(a).p_value(dropped)) is None:
                    own = frame if serial is None or a is None else serial.frame_at(a)
                    p = _p_value(replace(frame, response=own.response, whitener=own.whitener), null, added)
                total += share * p
        return total if math.isnan(total) else min(total, 1.0)

    def _within(self, a: float | None) -> Submodels:
        """Those of the fitted model, with its errors correlated by the number a."""
        if a not in self._submodels:
            self._submodels[a] = Submodels(self._mode_at(a))
        return self._submodels[a]

    def _mode_at(self, a: float | None) -> Mode:
        if (serial := self.fitted.serial) is None or a is None:
            return self.fitted.mode
        return serial.modes[int(a)] if isinstance(serial, SharedErrors) else best_mode(serial.summary_at(a))

    @cached_property
    def _correlations(self) -> list[tuple[float, float]]:
        """Quadrature over ρ: each node's share, largest first, and its number a. The steps grow outwards."""
        serial, nodes = self.fitted.serial, []
        if isinstance(serial, SharedErrors):
            return sorted(zip(serial.weights.tolist(), count(0.0), strict=False), reverse=True)
        assert serial is not None
        (low, high), unit = serial.series.limits, 3 / math.sqrt(len(serial.series.gaps))
        for places in (count(0, 0.5), count(-0.5, -0.5)):
            for place in places:
                if not low <= (a := serial.estimate + unit * math.sinh(place)) <= high:
                    break
                # Half the usual log prior is Jeffreys's, which is not flat in ρ, and does not discount a ρ near one.
                misfit = self._within(a).mode.misfit() - log_prior(np.array(a))
                nodes.append((log_share := math.log(math.cosh(place)) - float(misfit) / 2, a))
                if log_share < nodes[0][0] - 700:
                    break
        logs, numbers = zip(*sorted(nodes, key=lambda node: -node[0]), strict=True)
        return list(zip(shares_of(np.array(logs)).tolist(), numbers, strict=True))


def _p_value(frame: Frame, null: Sequence[Term], added: Sequence[Term]) -> float:
    """It is exact for Gaussian noise when the `null` terms have no λ."""
    mode, joint = factored_mode(_model(frame, null)), _model(frame, [*null, *added])
    family, layout = joint.family, joint.layout
    design: Any = joint.sample.design
    if isinstance(mode, LaplaceMode):
        design, gram = _information(joint, mode)
        scores = -mode.point.mode.sample.derivatives[0] * family.dispersion(mode.shape)
    else:
        gram, scores = joint.sums.gram, joint.sample.weights * (frame.response - mode.eta)
    total = mode.residuals @ mode.residuals + mode.prior.form(mode.coefficients)
    if is_exact_fit(joint, total):
        return 1.0

    tested = layout.columns_of(added)
    precision = tested_precision(joint, dict(zip(mode.model.layout.penalty_labels, mode.log_lam, strict=True)))
    scores = design.transpose_times(scores) * tested
    half, energy = directions(gram, scores, precision, tested)
    if isinstance(mode, LaplaceMode) and energy.any():
        step, eased = eased_step(gram, scores, precision, tested)
        energy *= _realised(mode, design.times(step), scores @ step, float(eased.form(step)))
    dof = joint.n - int(mode.model.layout.unpenalized.sum()) if family.has_dispersion else None
    return p_value(Projections(half, energy, total, dof))


def _information(joint: Model, null: LaplaceMode) -> tuple[Any, Arrow]:
    """The larger model's design, as its family is fitted, and its expected information at the null's η."""
    if joint.family.is_simple:
        return joint.sample.design, joint.sample.design.gram(null.working_weights)
    likelihood, own = likelihood_of(joint), null.point.mode.sample
    rows = likelihood.sample
    gram = rows.hessian(own.eta, own.derivatives[1]) if joint.family.is_canonical else rows.gram(own.working_weights)
    if likelihood.pseudo is not None:
        gram = gram.plus(RowLosses(likelihood.pseudo, 0 * joint.start, null.shape).hessian)
    return rows.design, gram


def _realised(null: LaplaceMode, shift: Array, promised: float, penalty: float) -> float:
    """The share of a scoring step's `promised` fall in deviance that the likelihood bears out.

    A score overstates the evidence of a few events where few are expected, and a likelihood ratio does not.
    Four fifths count as the whole, since to correct every small shortfall makes the test conservative.
    """
    from scipy.optimize import minimize_scalar

    likelihood, eta, shape = null.likelihood.sample, null.point.mode.sample.eta, null.shape
    (before, slopes), unit = likelihood.loss(eta, shape, 1), 2 * likelihood.family.dispersion(shape)

    def rise(length: float) -> float:
        bend = (likelihood.loss(eta + length * shift, shape)[0] - before).sum() - length * np.vdot(slopes, shift)
        return min(np.nan_to_num((unit * bend + length**2 * penalty) / promised, nan=1e9), 1e9) - 2 * length

    return float(np.clip(-minimize_scalar(rise, bounds=(0, 2), options={"xatol": 1e-3}).fun / 0.8, 0, 1))


def _model(frame: Frame, terms: Sequence[Term]) -> Model:
    """Of the factors that were kept in blocks, the largest still is."""
    blocked = [term for term in terms if term.transform is None]
    largest = max(blocked, key=lambda term: term.source.width, default=None)
    grouped = [term for term in blocked if largest and term.levels.factors == largest.levels.factors]
    dense = [term for term in terms if not any(term is other for other in grouped)]
    dense.sort(key=lambda term: getattr(term.source, "is_sparse", False))
    return model_from(frame, Layout(tuple(dense), tuple(grouped)))
