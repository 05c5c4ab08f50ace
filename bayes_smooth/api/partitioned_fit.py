"""`fit` for a Dask frame."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_smooth.api.engines import refusing_singular
from bayes_smooth.api.fit import Fit
from bayes_smooth.choose import patterns
from bayes_smooth.choose import size as sizing
from bayes_smooth.choose.methods import NUTS, Bayes
from bayes_smooth.choose.noise_of_all_rows import on_all_rows
from bayes_smooth.choose.policy import noise_tolerance, share_for, tests_noise, treated
from bayes_smooth.choose.settings import Settings
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.tables import read_table
from bayes_smooth.data.frame import Frame, evaluated, read_frame
from bayes_smooth.data.partitioned import rows as source
from bayes_smooth.data.partitioned import survey
from bayes_smooth.data.partitioned.passes import folded
from bayes_smooth.data.partitioned.rows import Elsewhere, PartitionedFrame
from bayes_smooth.families import Family
from bayes_smooth.formula.calls import Formula
from bayes_smooth.inference.report import findings
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.partitioned import LinkedPilot
from bayes_smooth.modes.pilot import Pilot
from bayes_smooth.results.spline_smoother import SplineSmoother
from bayes_smooth.results.splines import fit_splines, from_pilot, method_for
from bayes_smooth.terms.layout import Term

# The cells in which a surface's residuals are judged are cut at this many of each variable's distinct values.
_RUNGS = 4096


def fit_partitions(
    formula: Formula, data: Any, family: Family, weights: Any, settings: Settings, noise: Formula | None
) -> Fit:
    surveyor = survey.Surveyor(formula, weights, settings.seed)
    _check_supported(formula, family, weights, settings, noise)
    read_table(data._meta, surveyor.names)
    parts = data[[key for key in data.columns if str(key) in surveyor.names]].to_delayed()
    found = folded(parts, surveyor.survey, surveyor.merged)
    if not found.n:
        raise SmoothError("The data have no row without a missing value or a zero weight. Check the columns.")
    sample = read_frame(formula, found.sample, family, weights)
    with refusing_singular():
        if found.n == sample.n:
            smoother = fit_splines(sample, settings)
            notes = Fit(sample.schema, smoother, found.n, 0, sample).serious_findings
        else:
            frame = _whole(sample, found, surveyor, parts)
            method = method_for(family, settings)
            smoother = from_pilot(_sized(frame, method, settings), method, settings)
            notes = _notes(smoother, frame)
    rows: Any = Elsewhere(smoother.training.priors, data)
    return Fit(smoother.schema, replace(smoother, notes=smoother.notes + notes), found.n, found.rows - found.n, rows)


def _check_supported(formula: Formula, family: Family, weights: Any, settings: Settings, noise: Formula | None) -> None:
    """The same calls are refused at every size, so that a trial on a few rows tells what will work on all."""
    if formula.response is None:
        read_frame(formula, {}, family)
    if not (weights is None or isinstance(weights, str)):
        raise SmoothError('The weights of a Dask frame must be one of its columns. Name it, as in weights="w".')
    unsupported = {
        "lo()": any(call.kind == "lo" for call in formula.smooths),
        "ar": settings.ar is not None,
        "A formula for sigma": noise is not None,
        "The student family": family.is_robust,
        f"df with the {family.name} family": not family.is_least_squares
        and any(s.options.get("df") for s in formula.smooths),
    }
    if not unsupported["lo()"]:
        method = method_for(family, settings)
        is_summed = not isinstance(method, NUTS) if isinstance(method, Bayes) else method == "reml"
        unsupported[f"The method {getattr(method, 'name', method)} with the {family.name} family"] = not (
            is_summed or (family.is_least_squares and isinstance(method, str) and method != "cv")
        )
    for name in (name for name, is_asked in unsupported.items() if is_asked):
        raise SmoothError(f"{name} is not available for partitioned data. Leave it out, or fit rows in memory.")


def _whole(sample: Frame, found: survey.Survey, surveyor: survey.Surveyor, parts: list[Any]) -> PartitionedFrame:
    schema = replace(sample.schema, mean_weight=found.weight / found.n)
    assert schema.formula.response is not None
    response = evaluated(schema.formula.response, surveyor.usable(found.sample)[0])
    is_text = any(isinstance(level, str) for level in response.kind.levels)
    reader = source.Reader(surveyor, schema, response.as_factor().kind if is_text else None)
    distinct = {variable: one.values() for variable, one in found.distinct.items()}
    absent: Any = Elsewhere((), None)
    return PartitionedFrame(
        schema, sample.used, absent, absent, sample=sample, parts=parts, reader=reader, count=found.n, distinct=distinct
    )


def _sized(frame: PartitionedFrame, method: str | Bayes, settings: Settings) -> Pilot:
    """The steps of `treated`, on all the rows, except that the sample says whether the noise is uneven."""
    kind, is_bayes = Pilot if frame.schema.family.is_least_squares else LinkedPilot, isinstance(method, Bayes)
    judged: list[Any] = [None, {}]

    def pilot(sizes: dict[int, int], noise: Any = None) -> Pilot:
        rows = replace(frame, reader=replace(frame.reader, noise=noise and noise.curve))
        model = source.build_model(rows, sizes, share_for(method), settings.backend)
        return replace(kind.of(model, settings.backend), noise=noise)

    def pattern(pilot: Pilot, term: Term) -> float:
        if judged[0] is not pilot:
            judged[:] = pilot, _patterns(pilot)
        return judged[1][term.label]

    start = treated(frame.sample, method, settings, {}).noise if tests_noise(frame, is_bayes, settings) else None
    even = sizing.grown(pilot, pilot({}), pattern)
    if start is None:
        return even
    uneven = partial(pilot, noise=on_all_rows(start, even, noise_tolerance(is_bayes)))
    return sizing.grown(uneven, uneven({at: size.now for at, size in even.model.sizes.items()}), pattern)


def _patterns(pilot: Pilot) -> dict[str, float]:
    """Each growing term's `leftover_pattern`, in one pass."""
    model, fitted, n = pilot.model, pilot.coefficients, pilot.model.n
    shape = np.zeros(1) if model.family.is_least_squares else pilot.solution.shape
    scale = np.sqrt(pilot.dispersion if model.family.is_least_squares else model.family.dispersion(shape)) + 1e-300
    terms = [term for term, _, _ in sizing.next_sizes(model)]
    ladders = [
        [values[:: len(values) // _RUNGS + 1].copy() for values in map(model.frame.values, term.source.variables)]
        for term in terms
    ]

    def sums(rows: Model) -> tuple[Any, ...]:
        residuals = rows.family.pearson(rows.frame.response, rows.predictor(fitted), rows.weights, shape) / scale
        return tuple(
            patterns.pattern_sums(rows.frame, term, n, residuals, own) for term, own in zip(terms, ladders, strict=True)
        )

    return {term.label: patterns.pattern_score(*own) for term, own in zip(terms, model.summed(sums), strict=True)}


def _notes(smoother: SplineSmoother, frame: PartitionedFrame) -> tuple[str, ...]:
    """What came from the sample, and the serious findings of the checks on it."""
    model, noise = smoother.training.model, smoother.noise
    rows = Model(source.with_noise(frame.sample, noise), model.layout, model.sums, model.sizes, model.positions)
    training = replace(smoother.training, pilot=Pilot(rows, None, "numpy"))
    # The rows of a sample are not neighbours.
    found = [one for one in findings(frame.sample, replace(smoother, training=training)) if one.serious]
    uses = "the evidence of uneven noise and " * (noise is not None) + "the checks of the residuals"
    said = (
        f"Fitted in {next(frame.passes)} passes over {len(frame.parts):,} partitions. A seeded sample of "
        f"{frame.sample.n:,} rows gave {uses}."
    )
    return said, *(str(one) for one in found if one.name != "autocorrelation")
