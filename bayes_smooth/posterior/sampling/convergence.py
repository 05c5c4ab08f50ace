"""When draws are good enough, and what to say when they are not."""

from dataclasses import dataclass

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.model import Model
from bayes_smooth.posterior.interface import DrawTable
from bayes_smooth.posterior.sampling.diagnostics import health
from bayes_smooth.terms.parametric import Parametric

MOST_R_HAT, CURVE_ESS, LAM_ESS = 1.01, 1000, 400


@dataclass(frozen=True)
class Convergence:
    """The worst values over points of each curve, the parametric coefficients, and each λ and shape.

    `trouble` names the quantity that falls short, and is empty if none does.
    """

    sampler: str
    chains: int
    draws: int
    r_hat: float
    curve_ess: float
    lam_ess: float
    trouble: str = ""

    def __str__(self) -> str:
        of_lam = f", {self.lam_ess:,.0f} for λ and the noise" if np.isfinite(self.lam_ess) else ""
        return (
            f"{self.sampler}: {self.draws:,} draws in {self.chains} chains, R-hat at most {self.r_hat:.3f}, "
            f"at least {self.curve_ess:,.0f} effective draws for the curves{of_lam}."
        )


@dataclass(frozen=True)
class Monitor:
    """`rows` turn the dense coefficients into points on the curves. `levels` are a few of the blocked coefficients."""

    names: list[str]
    rows: Array
    levels: Array
    hyper_names: list[str]

    def judge(self, draws: DrawTable, chains: int, sampler: str) -> Convergence:
        """The verdict on `draws`. If they are few, a quarter must be effective for curves and a tenth for λ."""
        hyper = np.column_stack([part for part in draws[1:] if part is not None])
        varying = np.flatnonzero(np.ptp(hyper, axis=0) > 0)
        curves = self.rows @ draws.coefficients[:, : self.rows.shape[1]].T
        values = np.vstack([curves, draws.coefficients[:, self.levels].T, hyper.T[varying]])
        count, split = values.shape[1], len(self.names)
        found = health(values.reshape(len(values), chains, -1))
        ess = np.minimum(found.bulk, found.tail)
        needed = np.where(np.arange(len(ess)) < split, min(CURVE_ESS, count / 4), min(LAM_ESS, count / 10))
        # In short chains R-hat exceeds 1.01 by chance alone, but seldom 1.3.
        shortfall = np.maximum(needed / ess, (found.r_hat - 1) / np.clip(30 / count, MOST_R_HAT - 1, 0.3))
        worst, names = int(shortfall.argmax()), self.names + [self.hyper_names[at] for at in varying]
        trouble = f"{names[worst]} has R-hat {found.r_hat[worst]:.3f} and {ess[worst]:,.0f} effective draws"
        return Convergence(
            sampler=sampler,
            chains=chains,
            draws=count,
            r_hat=float(found.r_hat.max()),
            curve_ess=float(ess[:split].min()),
            lam_ess=float(ess[split:].min(initial=np.inf)),
            trouble="" if shortfall[worst] <= 1 else trouble,
        )


def monitor_for(model: Model) -> Monitor:
    """Watches the parametric coefficients, seven points on each smooth, and eight levels of a large factor."""
    layout, frame = model.layout, model.frame
    width = layout.transform.shape[1]
    smooths = [term for term in layout.dense if not isinstance(term.source, Parametric)]
    rows = [np.vstack([np.eye(width)[layout.places[term.label]] for term in layout.parametric])]
    names = ["a parametric coefficient"] * len(rows[0])
    for term in smooths:
        own = np.flatnonzero(np.broadcast_to(term.multiplier(frame.columns), frame.used.count))
        own = own[:: len(own) // 5000 + 1]
        x = term.source.variables[0].evaluate(frame.columns)[own]
        chosen = own[[abs(x - value).argmin() for value in np.linspace(x.min(), x.max(), 7)]]
        points = layout.part(term, {key: values[chosen] for key, values in frame.columns.items()}, len(chosen))
        # Where a term's columns vanish, as a random slope's do at zero, it is the same in every draw.
        rows.append(points[points.any(1)])
        names += [term.label] * len(rows[-1])
    levels = np.zeros(0, int)
    if layout.grouped:
        levels = np.linspace(width, layout.penalty.size - 1, 8).astype(int)
        names += [layout.grouped[0].label] * len(levels)
    hyper_names = [f"λ of {label}" for label in layout.penalty_labels] + [shape.name for shape in model.family.shapes]
    return Monitor(names=names, rows=np.vstack(rows), levels=levels, hyper_names=[*hyper_names, "ρ"])
