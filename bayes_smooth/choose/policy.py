"""The default's policy: what is looked for in the data, and in which order."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.stated import with_stated_noise
from bayes_smooth.choose.step import Finding, Residuals, Step
from bayes_smooth.choose.steps.autocorrelation import Autocorrelation
from bayes_smooth.choose.steps.concurvity import Concurvity
from bayes_smooth.choose.steps.narrow import NarrowFeatures
from bayes_smooth.choose.steps.outliers import Outliers
from bayes_smooth.choose.steps.overdispersion import Overdispersion
from bayes_smooth.choose.steps.sharp import SharpFeatures
from bayes_smooth.choose.steps.size import BasisSize
from bayes_smooth.choose.steps.skew import SkewedPredictor, without_symptoms
from bayes_smooth.choose.steps.uneven import UnevenNoise
from bayes_smooth.data.rows import Rows

_NOISE_STEPS = Overdispersion(), Autocorrelation()
# A spline is placed first, since any model for the noise would absorb what it misses. The noise comes next, since a
# basis that is sized under the wrong noise grows until it follows that noise.
STEPS: tuple[Step, ...] = (
    SkewedPredictor(),
    NarrowFeatures(),
    *_NOISE_STEPS,
    BasisSize(),
    Concurvity(),
    Outliers(),
    UnevenNoise(),
    SharpFeatures(),
)


def choose(rows: Rows, settings: Settings, earlier: Iterable[Choice] = ()) -> Choice:
    """The model as it is stated, amended by each step that is open and detects something.

    `earlier` are choices for the same rows by other methods, whose bases may serve.
    """
    reusable = (one.unadapted for one in earlier if _serves(one.unadapted, settings))
    choice = replace(found, settings=settings) if (found := next(reusable, None)) else with_stated_noise(rows, settings)
    return replace(_amended(choice, _open(STEPS, choice)), is_sized=True)


def choose_if_noisy(rows: Rows, settings: Settings) -> Choice | None:
    """The choice that `choose` makes, or None as soon as the first fit shows neither extra nor correlated noise."""
    choice = with_stated_noise(rows, settings)
    is_noisy = any(step.detect(choice) for step in _open(_NOISE_STEPS, choice))
    return _amended(choice, _open(STEPS, choice)) if is_noisy else None


def _open(steps: Iterable[Step], choice: Choice) -> list[Step]:
    return [step for step in steps if step.is_open(choice.rows.schema, choice.settings)]


def _amended(choice: Choice, steps: list[Step]) -> Choice:
    for at, step in enumerate(steps, 1):
        if evidence := step.detect(choice):
            amended = _amended(step.amend(choice, evidence), steps[at:])
            return step.settled(amended, evidence, without=partial(_amended, choice, steps[at:]))
    return choice


def findings(residuals: Residuals) -> list[Finding]:
    """Every step's, in order, so that each can allow for what the earlier ones explain."""
    found: list[Finding] = []
    for step in STEPS:
        found += list(step.findings(residuals, {one.name for one in found}))
    return without_symptoms(found)


def _serves(choice: Choice, settings: Settings) -> bool:
    """Bases that were sized under plain noise serve for a smaller share of the rows too, if each is within it."""
    widest, before = max(term.source.width for term in choice.model.layout.terms), choice.settings.share
    is_within = before == settings.share or (before > settings.share and widest <= settings.share * choice.rows.n - 2)
    # Only a Bayesian fit places its splines, and it does so before it sizes them.
    is_placed_alike = choice.settings.is_bayes if settings.is_bayes else not choice.placements
    return (
        is_within
        and is_placed_alike
        and not (choice.settings.is_noise_open or settings.is_noise_open or choice.fitters)
    )
