"""Rank-normalised R-hat and effective sample sizes (Vehtari, Gelman, Simpson, Carpenter and Bürkner 2021).

ArviZ gives the same numbers, but importing it takes longer than most fits.
"""

from typing import NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array


class Health(NamedTuple):
    """Each quantity's R-hat, and its effective sample sizes in the bulk and in the tails."""

    r_hat: Array
    bulk: Array
    tail: Array


def health(draws: Array) -> Health:
    """The diagnostics of `draws`, which has shape (quantities, chains, draws)."""
    half = draws.shape[2] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    scores = _normal_scores(split)
    low, middle, high = np.quantile(split.reshape(len(split), -1), [0.05, 0.5, 0.95], axis=1)[..., None, None]
    r_hat = np.maximum(_r_hat(scores), _r_hat(_normal_scores(abs(split - middle))))
    tails = (_effective_size((split <= end).astype(np.float32)) for end in (low, high))
    return Health(r_hat, _effective_size(scores), np.minimum(*tails))


def _normal_scores(draws: Array) -> Array:
    """The normal quantile of each draw's rank. Ties, which a rejected proposal leaves, are ranked in any order."""
    from scipy.special import ndtri

    flat = draws.reshape(len(draws), -1)
    size, scores = flat.shape[1], np.empty(flat.shape, np.float32)
    np.put_along_axis(scores, flat.argsort(1), ndtri((np.arange(size) + 5 / 8) / (size + 1 / 4))[None], axis=1)
    return scores.reshape(draws.shape)


def _variances(chains: Array) -> tuple[Array, Array]:
    """Each quantity's variance within the chains, and over all of them."""
    length = chains.shape[2]
    within = chains.var(2, ddof=1).mean(1) + 1e-30
    return within, within * (length - 1) / length + chains.mean(2).var(1, ddof=1)


def _r_hat(chains: Array) -> Array:
    within, overall = _variances(chains)
    return np.sqrt(overall / within)


def _effective_size(chains: Array) -> Array:
    """The effective sample size, by Geyer's initial monotone sequence."""
    from scipy.fft import irfft, next_fast_len, rfft

    count, length = chains.shape[1:]
    padded = next_fast_len(2 * length, real=True)
    spectrum = rfft(chains - chains.mean(2, keepdims=True), padded)
    covariance = irfft((spectrum.real**2 + spectrum.imag**2).mean(1), padded)[:, : length - length % 2] / length
    within, overall = _variances(chains)
    correlation = 1 - (within[:, None] - covariance) / overall[:, None]
    correlation[:, 0] = 1
    pairs = np.maximum(np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1), 0)
    return count * length / np.maximum(2 * pairs.sum(1) - 1, 1 / np.log10(count * length))
