"""Local fits written straight from their definitions, one target at a time."""

import itertools
import math

import numpy as np

KERNELS = {
    "tricube": lambda u: np.clip(1 - abs(u) ** 3, 0, None) ** 3,
    "epanechnikov": lambda u: np.clip(1 - u**2, 0, None),
    "uniform": lambda u: 1.0 * (abs(u) <= 1 + 1e-12),
    "triangular": lambda u: np.clip(1 - abs(u), 0, None),
    "biweight": lambda u: np.clip(1 - u**2, 0, None) ** 2,
    "triweight": lambda u: np.clip(1 - u**2, 0, None) ** 3,
    "gaussian": lambda u: np.exp(-(u**2) / 2),
}


def wave(n=120, seed=0, sd=0.3):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, n)
    return x, np.sin(6 * x) + rng.normal(0, sd, n)


def window(x, target, span=None, bandwidth=None, degree=1, kernel="tricube", distance="radial"):
    """The local design matrix, the kernel weights and the radius."""
    offsets = (x - target).reshape(len(x), -1)
    lengths = np.linalg.norm(offsets, axis=1, ord=2 if distance == "radial" else np.inf)
    radius = bandwidth or np.sort(lengths)[min(len(x), int(len(x) * span + 1e-9)) - 1] * max(1, span) ** 0.5
    u = offsets / radius
    weights = KERNELS[kernel](lengths / radius) if distance == "radial" else KERNELS[kernel](u).prod(axis=1)
    exponents = sorted(itertools.product(range(degree + 1), repeat=u.shape[1]), key=sum)
    return np.column_stack([(u**own).prod(axis=1) for own in exponents if sum(own) <= degree]), weights, radius


def smoother(x, at, weights=1.0, derivative=0, **shape):
    """The matrix whose rows are l(x)."""
    rows = []
    for target in at:
        design, kernel, radius = window(x, target, **shape)
        root = np.sqrt(kernel * weights)
        row = np.linalg.pinv(design * root[:, None], rcond=1e-13)[derivative] * root
        rows.append(row * math.factorial(derivative) / radius**derivative)
    return np.array(rows)


def working(family, y, eta):
    """The working response and weight, on the family's usual link."""
    mean = 1 / (1 + np.exp(-eta)) if family == "binomial" else np.exp(eta)
    slope = mean * (1 - mean) if family == "binomial" else mean
    return eta + (y - mean) / slope, np.ones(len(y)) if family == "gamma" else slope


def likelihood(family, x, y, target, **shape):
    """The estimate, its sandwich sd, and the influence of a row at the target."""
    design, kernel, _ = window(x, target, **shape)
    design, y, kernel = design[kernel > 0], y[kernel > 0], kernel[kernel > 0]
    eta = np.full(len(y), 0 if family == "binomial" else np.log(y.mean()))
    for _ in range(40):
        response, information = working(family, y, eta)
        inverse = np.linalg.inv(design.T * (kernel * information) @ design)
        coefficients = inverse @ design.T @ (kernel * information * response)
        eta = design @ coefficients
    variance = (inverse @ (design.T * (kernel**2 * information) @ design) @ inverse)[0, 0]
    return coefficients[0], variance**0.5, inverse[0, 0] * working(family, y[:1], coefficients[:1])[1][0]


def backfit(fixed, smooths, y, weights, rounds=60):
    """Modified backfitting: lines by least squares, and the rest of each curve by its smoother. `y` may be a matrix."""

    def projection(columns):
        return columns @ np.linalg.solve(columns.T * weights @ columns, columns.T * weights)

    lines = projection(np.column_stack([fixed, *(x for x, _ in smooths)]))
    matrices = [smoother(x, x, weights, **shape) for x, shape in smooths]
    matrices = [S - projection(np.vander(x, 2)) @ S for (x, _), S in zip(smooths, matrices, strict=True)]
    curves = [0 * y for _ in smooths]
    for _ in range(rounds):
        linear = lines @ (y - sum(curves))
        for index, matrix in enumerate(matrices):
            curves[index] = matrix @ (y - linear - sum(curves) + curves[index])
    return linear + sum(curves)
