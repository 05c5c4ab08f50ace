"""A stack of curves under their rival accounts of the errors: the counterpart of `SharedErrors`."""

from collections.abc import Iterator

import numpy as np

from bayes_smooth.algebra.design import Sums
from bayes_smooth.choose.rival_fits import RivalFits, RivalSums, shares_within
from bayes_smooth.choose.shared_errors import Rivals
from bayes_smooth.core.runs import run_starts
from bayes_smooth.core.stacked import copied_out, one_row, take
from bayes_smooth.data.cells import CellFilter, CellWhitener
from bayes_smooth.many.rivals import CurveRivals, Pairs, StackErrors
from bayes_smooth.many.rows import positions_by
from bayes_smooth.many.stack import Stack


def whitened(plain: Stack, evidence: dict[int, CurveRivals]) -> Iterator[Stack]:
    """Each curve has the spectrum and λ of its median rival. One that some rival fits too closely is left out."""
    rivals, rows = [evidence[curve].rivals for curve in plain.rows.curves], plain.rows
    designs = [np.arange(plain.size)] if len(rows.x) == 1 else list(np.arange(plain.size)[:, None])
    each = [_sums(take(plain, own), [rivals[row] for row in own]) for own in designs]
    fits = RivalFits.of(each[0] if len(each) == 1 else RivalSums.end_to_end(each), plain.space.roughness, rows.n)
    log_priors, owners = np.concatenate([one.log_priors for one in rivals]), fits.sums.owners
    weights, starts = shares_within(log_priors - fits.misfits / 2, owners), run_starts(owners)
    medians = weights.cumsum().searchsorted(np.arange(plain.size) + 0.5)
    stack = plain._replace(spectrum=copied_out(take(fits.spectrum, medians)), log_lam=fits.log_lam[medians])
    residuals, places = stack.residuals, (medians - starts).tolist()
    for own in designs:
        cells, n = rivals[own[0]].cells, one_row(rows.n, own[0]).item()
        for sharing, alike in positions_by(rivals[row].sharings[places[row]] for row in own).items():
            whitener = CellWhitener(CellFilter(cells, sharing), cells.ordering.slots, np.ones(n))  # type: ignore[arg-type]
            residuals[own[alike], :n] = (whitener @ residuals[own[alike], :n].T).T
    errors = StackErrors(
        pairs=Pairs(evidence, fits, log_priors, weights),
        starts=starts,
        ends=np.append(starts[1:], len(owners)),
        residuals=residuals,
        log_jacobians=fits.log_jacobians[medians],
        misfits=fits.misfits[medians],
    )
    is_plain = np.isfinite(plain.log_lam[:, 0]) & ~np.logical_or.reduceat(fits.is_too_close, starts)
    return stack._replace(errors=errors, pattern=None).some(is_plain)


def _sums(stack: Stack, rivals: list[Rivals]) -> RivalSums:
    """Of curves that share one design."""
    cells, n, (seen, *sums) = rivals[0].cells, stack.rows.n.item(), stack.sums
    roots, columns = np.sqrt(stack.rows.weights[0, :n]), stack.columns[0, :n]
    residuals = (stack.rows.y[:, :n] - stack.sums.centre[:, :1] * columns[0, 0]) * roots
    columns, residuals = (cells.sorted_sums(values) / cells.counts for values in (columns.T * roots, residuals))
    return RivalSums.of(cells, [one.sharings for one in rivals], columns.T, residuals, Sums(np.diag(seen[0]), *sums))  # type: ignore[arg-type]
