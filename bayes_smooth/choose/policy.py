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
from bayes_smooth.choose.steps.hazards import ProportionalHazards
from bayes_smooth.choose.steps.narrow import NarrowFeatures
from bayes_smooth.choose.steps.outliers import Outliers
from bayes_smooth.choose.steps.overdispersion import Overdispersion
from bayes_smooth.choose.steps.sharp import SharpFeatures
from bayes_smooth.choose.steps.size import BasisSize
from bayes_smooth.choose.steps.skew import SkewedPredictor, without_symptoms
from bayes_smooth.choose.steps.subjects import OwnCurves
from bayes_smooth.choose.steps.uneven import UnevenNoise
from bayes_smooth.choose.steps.waves import RegularWaves
from bayes_smooth.choose.steps.zeros import ExcessZeros
from bayes_smooth.data.rows import Rows

# Dispersion comes first, or every large count would look like a peak. A spline is placed next, since correlated or
# uneven noise would absorb what it misses. Subjects' own curves would pass for correlated noise. A basis that is sized
# under the wrong noise grows until it follows that.
STEPS: tuple[Step, ...] = (
    Overdispersion(),
    ExcessZeros(),
    SkewedPredictor(),
    NarrowFeatures(),
    RegularWaves(),
    OwnCurves(),
    Autocorrelation(),
    BasisSize(),
    ProportionalHazards(),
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
    return replace(_amended(choice, _open(choice)), is_sized=True)


def choose_if_noisy(rows: Rows, settings: Settings) -> Choice | None:
    """The choice that `choose` makes, or None as soon as the first fit shows neither extra nor correlated noise."""
    choice = with_stated_noise(rows, settings)
    steps = _open(choice)
    is_noisy = any(step.detect(choice) for step in steps if isinstance(step, Overdispersion | Autocorrelation))
    return _amended(choice, steps) if is_noisy else None


def _open(choice: Choice) -> list[Step]:
    return [step for step in STEPS if step.is_open(choice.rows.schema, choice.settings)]


def _amended(choice: Choice, steps: list[Step]) -> Choice:
    """The first step that detects something amends the choice, and the later ones work on the result.

    That step then has the last word. It may call `without`, which runs the later steps on the choice as it was.
    """
    for at, step in enumerate(steps, 1):
        if evidence := step.detect(choice):
            later = partial(_later, steps[at:], choice)
            return step.settled(later(step.amend(choice, evidence)), evidence, without=later)
    return choice


def _later(steps: list[Step], unamended: Choice, instead: Choice | None = None) -> Choice:
    return _amended(instead or unamended, steps)


def findings(residuals: Residuals) -> list[Finding]:
    """Every step's, in order, so that each can allow for what the earlier ones explain."""
    found: list[Finding] = []
    for step in STEPS:
        found += list(step.findings(residuals, {one.name for one in found}))
    return without_symptoms(found)


def step_remarks(choice: Choice) -> list[str]:
    """What each step has to say of its own amendments."""
    return [remark for step in STEPS for remark in step.remarks(choice)]


def _serves(choice: Choice, settings: Settings) -> bool:
    """Whether one method's choice is also what these `settings` would choose, which saves `compare` from sizing again.

    The noise must be plain in both, and no basis wider than the new method allows.
    """
    widest, before = max(term.source.width for term in choice.model.layout.terms), choice.settings.share
    is_within = before == settings.share or (before > settings.share and widest <= settings.share * choice.rows.n - 2)
    # Only a Bayesian fit places its splines, and it does so before it sizes them.
    is_placed_alike = choice.settings.is_bayes if settings.is_bayes else not choice.placements
    return (
        is_within
        and is_placed_alike
        and not (choice.settings.is_noise_open or settings.is_noise_open or choice.fitters)
    )
