"""Large-sample theory of local polynomials of degree p for the k-th derivative (Fan and Gijbels 1996, chapter 3).

`boundary=c` puts the target c bandwidths from the right end of the data, so that the kernel is cut off above u = c.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from bayes_smooth.algebra.quadrature import gauss_legendre
from bayes_smooth.core.errors import SmoothError, number, one_of, whole_number
from bayes_smooth.local.kernels import KERNELS


def _quadrature(kernel: str, boundary: float) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre points and weights on each side of zero, where a kernel may have a kink."""
    chosen = KERNELS[one_of("kernel", kernel, KERNELS)]
    if not boundary >= 0:
        raise SmoothError(f"boundary is a distance in bandwidths, so it must be 0 or more, not {boundary!r}.")
    reach = 14.0 if chosen.inner is None else 1.0
    points, weights = gauss_legendre(48)
    halves = np.array([[-reach], [min(boundary, reach)]]) / 2
    return (halves * (points + 1)).ravel(), (np.abs(halves) * weights).ravel()


def moment(kernel: str, order: int, power: int = 1, boundary: float = math.inf) -> float:
    """∫ u^order K(u)^power du: μ_j at power 1, and ν_j at power 2."""
    u, du = _quadrature(kernel, boundary)
    return float(du @ (u**order * KERNELS[kernel].density(u) ** power))


def equivalent_kernel(
    t: ArrayLike, kernel: str = "tricube", degree: int = 1, derivative: int = 0, boundary: float = math.inf
) -> np.ndarray:
    """K*_k(t) = e_kᵀ S⁻¹ (1, t, ..., t^p)ᵀ K(t), where S = (μ_{j+l})."""
    whole_number("derivative", derivative, 0, whole_number("degree", degree, 0, 10))
    u, du = _quadrature(kernel, boundary)
    density, powers = KERNELS[kernel].density, np.vander(u, degree + 1, increasing=True)
    row = np.linalg.inv(powers.T * (du * density(u)) @ powers)[derivative]
    t = np.asarray(t, dtype=float)
    return np.polynomial.polynomial.polyval(t, row) * density(t) * (t <= boundary)


def equivalent_moment(
    kernel: str, order: int, degree: int = 1, derivative: int = 0, power: int = 1, boundary: float = math.inf
) -> float:
    """∫ t^order K*_k(t)^power dt. With order 0 and power 2 it is the variance constant V_p = e_kᵀ S⁻¹ S* S⁻¹ e_k."""
    u, du = _quadrature(kernel, boundary)
    return float(du @ (u**order * equivalent_kernel(u, kernel, degree, derivative, boundary) ** power))


def asymptotic_variance(
    bandwidth: float,
    n: int,
    noise_variance: ArrayLike,
    density: ArrayLike,
    kernel: str = "tricube",
    degree: int = 1,
    derivative: int = 0,
    boundary: float = math.inf,
) -> np.ndarray:
    """V k!² σ²(x) / (g(x) n h^(1+2k)), where g is the `density` of the predictor."""
    constant = equivalent_moment(kernel, 0, degree, derivative, 2, boundary) * math.factorial(derivative) ** 2
    return (
        constant * np.divide(noise_variance, density) / (n * number("bandwidth", bandwidth, 0) ** (1 + 2 * derivative))
    )


def asymptotic_bias(
    bandwidth: float,
    next_derivative: ArrayLike,
    kernel: str = "tricube",
    degree: int = 1,
    derivative: int = 0,
    boundary: float = math.inf,
    following_derivative: ArrayLike | None = None,
    density_slope: ArrayLike = 0.0,
) -> np.ndarray:
    """The leading term of the bias. `next_derivative` is f^(p+1)(x).

    With m(j, k) = ∫tʲ K*_k, it is k! m(p+1, k) f^(p+1) h^(p+1−k) / (p+1)! for odd p − k, and near a boundary.
    Inside the data that vanishes for even p − k, and what is left is k! h^(p+2−k) times
    m(p+2, k) f^(p+2) / (p+2)! + {m(p+2, k) − m(p+1, k−1)} f^(p+1) g′/g / (p+1)!,
    where f^(p+2) is the `following_derivative` and g′/g the `density_slope`. The usual statement of the theorem leaves
    out m(p+1, k−1), which comes from the expansion of (XᵀWX)⁻¹ and is zero only for k = 0.
    """

    def m(order: int, derivative: int) -> float:
        return equivalent_moment(kernel, order, degree, derivative, boundary=boundary)

    factor = math.factorial(derivative) * number("bandwidth", bandwidth, 0) ** (degree + 1 - derivative)
    size = np.divide(next_derivative, math.factorial(degree + 1))
    if (degree - derivative) % 2 or boundary < round(KERNELS[one_of("kernel", kernel, KERNELS)].reach):
        return factor * m(degree + 1, derivative) * size
    if following_derivative is None:
        raise SmoothError("For even degree − derivative the bias depends on f^(p+2). Give following_derivative.")
    leading, lower = m(degree + 2, derivative), m(degree + 1, derivative - 1) if derivative else 0.0
    from_curve = leading * np.divide(following_derivative, math.factorial(degree + 2))
    return factor * bandwidth * (from_curve + (leading - lower) * size * np.asarray(density_slope))


def bandwidth_constant(kernel: str = "tricube", degree: int = 1, derivative: int = 0) -> float:
    """C_{k,p}(K) = [(p+1)!² (2k+1) ∫K*² / (2 (p+1−k) (∫t^(p+1) K*)²)]^(1/(2p+3)), for odd p − k."""
    variance = equivalent_moment(kernel, 0, degree, derivative, power=2)
    if (degree - derivative) % 2 == 0:
        raise SmoothError("The optimal bandwidth has this form only for odd degree − derivative. Raise degree by one.")
    bias = equivalent_moment(kernel, degree + 1, degree, derivative) / math.factorial(degree + 1)
    return ((2 * derivative + 1) * variance / (2 * (degree + 1 - derivative) * bias**2)) ** (1 / (2 * degree + 3))


def optimal_bandwidth(
    n: int, noise: ArrayLike, roughness: ArrayLike, kernel: str = "tricube", degree: int = 1, derivative: int = 0
) -> np.ndarray:
    """C_{k,p}(K) (noise / (n roughness))^(1/(2p+3)), which is infinite where there is no roughness.

    The local bandwidth with least MSE at x has noise σ²(x) / g(x) and roughness f^(p+1)(x)².
    The constant one with least MISE under a weight w has noise ∫σ² w / g and roughness ∫f^(p+1)² w.
    """
    with np.errstate(divide="ignore"):
        ratio = np.divide(noise, roughness) / n
    return bandwidth_constant(kernel, degree, derivative) * ratio ** (1 / (2 * degree + 3))
