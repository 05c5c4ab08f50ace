"""The keywords of `lo()`, checked against the data."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayes_smooth.core import thresholds
from bayes_smooth.core.errors import SmoothError, number, one_of, whole_number
from bayes_smooth.data.frame import Frame
from bayes_smooth.formula.calls import SmoothCall
from bayes_smooth.formula.expression import Columns
from bayes_smooth.local.kernels import KERNELS
from bayes_smooth.local.sample import SortedRows
from bayes_smooth.local.windows import MOST_CONDENSED_PREDICTORS, Window
from bayes_smooth.terms.options import given_options, one_each

LOCAL_KEYWORDS = ("span", "bandwidth", "degree", "kernel", "robust", "distance")
HIGHEST_DEGREE, MOST_TERMS = 12, 300


@dataclass(frozen=True)
class LocalRequest:
    """`choice` is None if the window is fixed, or else "span", "auto" (a bandwidth), "local" or "plugin"."""

    call: SmoothCall
    window: Window
    choice: str | None
    robust: bool
    scales: np.ndarray
    """Several predictors are divided by these, so that one bandwidth serves them all."""

    @property
    def label(self) -> str:
        return self.call.label

    def points(self, columns: Columns) -> np.ndarray:
        values = [variable.evaluate(columns) for variable in self.call.variables]
        return values[0] if len(values) == 1 else np.column_stack(values) / self.scales

    def describe(self, window: Window) -> dict[str, float]:
        """The span; or the bandwidth in the first predictor's units, then "bandwidth_2" and so on for the others."""
        if window.span:
            return {"span": window.span}
        widths = (window.size * self.scales).tolist()
        return {"bandwidth" + f"_{place}" * (place > 1): width for place, width in enumerate(widths, 1)}

    def along(self, window: Window, name: str | None) -> tuple[str, Window, float]:
        """For a path: the name of what varies, a window that has it, and the size of its unit."""
        if name == "lam":
            raise SmoothError(f"{self.label} has no lam. Give span or bandwidth, or nothing for the whole path.")
        if name == "span" or (name is None and window.span):
            return "span", replace(window, span=window.span or 1.0, bandwidth=None, profile=None), 1.0
        return "bandwidth", replace(window, span=None, bandwidth=window.bandwidth or 1.0), float(self.scales[0])

    def sample(self, columns: Columns, y: np.ndarray, weights: np.ndarray | None) -> SortedRows:
        sample = SortedRows.sort(self.points(columns), y, weights)
        needed = max(2, math.comb(len(self.scales) + self.window.degree, self.window.degree))
        if sample.count < needed:
            raise SmoothError(
                f"{self.label} needs at least {needed} distinct values at degree {self.window.degree}, and has "
                f"{sample.count}. Lower the degree, or drop the term."
            )
        return sample


def stands_alone(frame: Frame) -> bool:
    """Whether the model is one `lo()`, with no offset but one that can be moved into the data."""
    formula, family = frame.schema.formula, frame.schema.family
    is_lone = len(formula.smooths) == 1 and formula.intercept and not formula.parametric and not formula.random
    if not is_lone or not formula.offsets or family.is_least_squares:
        return is_lone
    is_scaled = family.link == "log" and family.name in ("poisson", "gamma")
    return is_scaled and np.abs(frame.schema.offset(frame.columns)).max() < 200


def read_request(call: SmoothCall, frame: Frame, plugin: bool) -> LocalRequest:
    label, count, family = call.label, len(call.variables), frame.schema.family
    given = given_options(label, call.options, LOCAL_KEYWORDS)
    degree = whole_number(f"degree in {label}", given.get("degree", 1), 0, HIGHEST_DEGREE)
    kernel = one_of("kernel", given.get("kernel", "tricube"), KERNELS)
    distance = one_of("distance", given.get("distance", "radial"), ("radial", "product"))
    span, bandwidth, robust = given.get("span"), given.get("bandwidth"), given.get("robust", False)
    choice = one_of("bandwidth", bandwidth, ("auto", "local")) if isinstance(bandwidth, str) else None
    if span is None and (bandwidth is None or (choice == "auto" and plugin)):
        choice = "plugin" if plugin else "span"
    most, is_alone = MOST_CONDENSED_PREDICTORS, stands_alone(frame)
    refusals = {
        "has both span and bandwidth, which set the same thing. Keep one.": span is not None and bandwidth is not None,
        "takes no by. Use s() with by, or fit each group alone.": call.by is not None,
        f"needs robust=True or robust=False, not {robust!r}.": not isinstance(robust, bool | np.bool_),
        "can be robust only in the gaussian family with its identity link. Leave out robust.": (
            robust is not False and robust is not np.False_ and not family.is_least_squares
        ),
        f"would fit more than {MOST_TERMS} terms in each window. Lower its degree.": (
            math.comb(count + degree, degree) > MOST_TERMS
        ),
        f"takes at most {thresholds.MOST_DENSE_ROWS:,} rows beside other terms, or with more than {most} predictors. "
        "Use s() or te().": (count > 1 and frame.n > thresholds.MOST_DENSE_ROWS and (count > most or not is_alone)),
        f"takes at most {thresholds.MOST_DENSE_ROWS:,} rows with the uniform kernel, in this model. Use 'tricube'.": (
            kernel == "uniform"
            and frame.n > thresholds.MOST_DENSE_ROWS
            and not (family.is_least_squares and frame.schema.formula.is_lone_smooth and count == 1)
        ),
        'has a plug-in bandwidth only for one predictor, degree 0 or 1, and the gaussian family. Use method="aicc".': (
            choice == "plugin" and (count > 1 or degree > 1 or not family.is_least_squares)
        ),
        "has a local bandwidth only for one predictor. A span adapts to several.": choice == "local" and count > 1,
    }
    for message, applies in refusals.items():
        if applies:
            raise SmoothError(f"{label} {message}")

    scales = np.ones(1)
    if count > 1:
        scales = np.array(
            [_trimmed_sd(variable.evaluate(frame.columns), variable.label) for variable in call.variables]
        )
    if span is not None:
        span = number(f"span in {label}", span, 0, 1e100)
    elif choice is None:
        each = one_each(f"bandwidth in {label}", bandwidth, count)
        widths = np.array([number(f"bandwidth in {label}", width, 1e-150, 1e150) for width in each])
        scales, bandwidth = (widths, 1.0) if count > 1 else (scales, float(widths[0]))
    else:
        span, bandwidth = (1.0, None) if choice == "span" else (None, 1.0)
    return LocalRequest(call, Window(span, bandwidth, degree, kernel, distance), choice, bool(robust), scales)


def _trimmed_sd(x: np.ndarray, name: str) -> float:
    """The sd without ⌈0.1 n⌉ values at each end; or with them, if the rest are all the same."""
    trim = math.ceil(0.1 * len(x))
    middle = np.sort(x)[trim:-trim]
    if not np.ptp(x):
        raise SmoothError(f"{name} has only one value, so it cannot be a predictor in lo(). Remove it.")
    return float(np.std(middle if len(middle) > 1 and np.ptp(middle) else x, ddof=1))
