"""Simulated columns for the speed benchmark, and the true mean of each response."""

from functools import cache

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

FOUR, TWENTY = ([f"x{index}" for index in range(count)] for count in (4, 20))


def gu_wahba(a, b, c):
    """The test functions of Gu and Wahba (1991). Their fourth is zero."""
    return 2 * np.sin(np.pi * a) + np.exp(2 * b) + 0.2 * c**11 * (10 * (1 - c)) ** 6 + 1e4 * c**3 * (1 - c) ** 10


@cache
def sample(n):
    """All the columns, as floats, and the truth by response, which for `y_skewed` is its 90th centile.

    `g`, `id`, `subject` and `patient` code factors."""
    rng = np.random.default_rng(n)
    x, z, *others = rng.uniform(size=(22, n))
    groups = min(n // 5, 10_000)
    g, ids, noise = rng.integers(3, size=n), rng.integers(groups, size=n), rng.normal(0, 0.5, n)
    wave, two, four = np.sin(2 * np.pi * x), np.sin(2 * np.pi * x) + z**2, gu_wahba(*others[:3])
    effects, tied = rng.normal(0, 0.5, groups)[ids], np.round(50 * x) / 50
    chance, rate, logistic = expit(two), np.exp(two), expit((four - four.mean()) / 3)
    trend = np.sin(2 * np.pi * np.arange(n) / n)
    with_noise = {
        "y": wave,
        "y_sorted": wave[x.argsort()],
        "y_tied": np.sin(2 * np.pi * tied),
        "y_peak": np.sin(4 * x) + 2 * np.exp(-((30 * (x - 0.5)) ** 2)),
        "y_two": two,
        "y_linear": wave + z + g / 2,
        "y_by": np.sin(2 * np.pi * x + g),
        "y_varying": wave * z,
        "y_surface": np.sin(4 * x + 3 * z**2),
        "y_groups": wave + effects,
        "y_slopes": wave + effects * z,
        "y_twenty": sum(np.sin((2 + at / 4) * one) for at, one in enumerate(others)) / 2,
    }
    # Subjects have twenty rows each for their curves, and eight for their slopes.
    subject, patient = np.arange(n) // 20, np.arange(n) // 8
    own = np.random.default_rng([n, 1]).normal(0, 0.5, (3, n))
    with_noise["y_curves"] = wave + own[0, subject] + own[1, subject] * x + own[2, subject] * np.sin(5 * x)
    with_noise["y_lines"] = x + own[0, patient] + (own[0] + own[1])[patient] * x
    with_noise["y_three"] = two + np.cos(4 * others[0])
    responses = {name: (mean, mean + noise) for name, mean in with_noise.items()} | {
        "y_uneven": (wave, wave + noise * (0.2 + 1.8 * x**2)),
        "y_serial": (wave, wave + lfilter([0.8], [1, -0.6], noise)),
        "y_series": (trend, trend + lfilter([0.8], [1, -0.6], noise)),
        "y_heavy": (two, two + 0.5 * rng.standard_t(4, n)),
        "y_four": (four, four + 4 * noise),
        "event_four": (logistic, rng.binomial(1, logistic)),
        "event_one": (expit(wave), rng.binomial(1, expit(wave))),
        "event": (chance, rng.binomial(1, chance)),
        "count": (rate, rng.poisson(rate)),
        "clumped": (rate, rng.poisson(rate * rng.gamma(4, 0.25, n))),
        "amount": (rate, rate * rng.gamma(4, 0.25, n)),
    }
    three = expit(with_noise["y_three"])
    responses["event_three"] = three, rng.binomial(1, three)
    rng, season = np.random.default_rng([n, 2]), trend + 0.3 * np.sin(60 * np.pi * np.arange(n) / n)
    claims, lifetime, rising = rng.poisson(rate), rng.exponential(1 / rate), expit(10 * x - 5)
    responses |= {
        "claimed": (rate, rng.gamma(2 * claims, 0.5)),
        "share": (chance, rng.beta(8 * chance, 8 * (1 - chance)).clip(1e-6, 1 - 1e-6)),
        "rating": (two, 1 + np.searchsorted([-1, 0.3, 1.5], two + rng.logistic(size=n))),
        "died": (rate, lifetime < 2),
        "visits": (0.7 * rate, claims * rng.binomial(1, 0.7, n)),
        "y_rising": (rising, rising + noise),
        "y_season": (season, season + noise),
        "y_skewed": (wave + 0.5 * np.log(10), wave + rng.exponential(0.5, n)),
    }
    columns = {"x": x, "z": z, "x_sorted": np.sort(x), "x_tied": tied, "x_skewed": np.exp(8 * x), "g": g, "id": ids}
    columns |= {"day": np.arange(n), "subject": subject, "patient": patient, "lifetime": np.minimum(lifetime, 2)}
    columns |= dict(zip(TWENTY, others, strict=True))
    columns |= {name: values for name, (_, values) in responses.items()}
    truth = {name: mean for name, (mean, _) in responses.items()}
    return {name: np.asarray(values, float) for name, values in columns.items()}, truth
