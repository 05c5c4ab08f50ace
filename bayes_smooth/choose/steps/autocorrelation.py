"""Errors that are alike in neighbouring rows."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from bayes_smooth.choose.step import Finding, Residuals, Step
from bayes_smooth.core.arrays import Array
from bayes_smooth.data.series import groupings, in_order
from bayes_smooth.formula.expression import Expression


class Autocorrelation(Step):
    def findings(self, residuals: Residuals, found: Collection[str]) -> Iterator[Finding]:
        """The lag-one correlation in the order of each predictor, and of the rows.

        A curve in that order takes about one degree of freedom's worth of correlation out of the residuals for each of
        its own, and so does a random intercept for its group. That is put back.
        """
        frame, values, edf = residuals.frame, residuals.clipped, residuals.term_edf
        # The rows of a sample are not neighbours.
        if frame.schema.serial or not values.any() or (residuals.model and not residuals.model.is_in_memory):
            return
        formula, total, alike = frame.schema.formula, values @ values, []
        plain = [variable for variable in formula.fixed_variables() if variable.operation == "column"]
        orders: dict[Expression | None, Array] = {variable: variable.evaluate(frame.columns) for variable in plain}
        # Rows that were sorted by the response are alike for that reason alone.
        steps = np.sign(np.diff(frame.response))
        if abs(steps.sum()) < 0.9 * np.count_nonzero(steps):
            orders[None] = np.arange(frame.n, dtype=float)
        for variable, time in orders.items():
            series = next(filter(None, (in_order(frame, time, groups) for groups in groupings(frame))), None)
            if series is None:
                continue
            pairs, product = len(series.gaps), values[series.earlier] @ values[series.later]
            taken = 1 + sum(edf[effect.label] for effect in formula.random) * pairs / frame.n
            for call in formula.smooths:
                x = call.variables[0].evaluate(frame.columns)
                is_along = np.mean(abs(x[series.later] - x[series.earlier])) < 0.5 * x.std()
                taken += is_along * sum(value for label, value in edf.items() if label.startswith(call.label))
            taken = min(taken, frame.n / 2)
            rho = (frame.n * product / total + taken * (1 - taken / frame.n)) / pairs
            if rho * math.sqrt(pairs) > 2.6 + 0.2 * math.log(len(orders)) and rho > 0.1:
                alike.append((min(round(rho, 6), 0.99), variable is not None, variable.label if variable else ""))
        if alike:
            rho, _, name = max(alike)
            statement = (
                f"Neighbouring residuals in the order of {name or 'the rows'} have a correlation of about {rho:.2f}. "
                "The curve follows such noise, and its band is too narrow."
            )
            remedy = f'ar="{name}"' if name else 'ar="time", where time is a column that holds that order'
            if not frame.schema.family.is_least_squares:
                remedy = "a random effect (1|group) for neighbouring rows, such as those of one place or one week"
            elif residuals.model is None:
                remedy += ", with s() in place of lo()"
            yield Finding("autocorrelation", rho > 0.2, statement, remedy)
