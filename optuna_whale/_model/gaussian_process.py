"""A Gaussian process small enough to rebuild for every trial."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import fmin_l_bfgs_b

_JITTER = 1e-9


@dataclass(frozen=True)
class Prior:
    """Normal priors, as (mean, deviation), on logarithms, and how hard to look for the mode.

    Narrow priors keep a few trials from ruling a parameter out; wide ones learn its importance
    sooner.

    Attributes:
        scale: Of each coordinate's inverse squared length scale.
        shared_width: The deviation of a shift of all those together.
        noise_starts: Where each search for the mode starts, in deviations of the noise's prior.
    """

    scale: tuple[float, float] = (0.2, 1.0)
    shared_width: float = 0.7
    signal: tuple[float, float] = (0.0, 1.0)
    additive: tuple[float, float] = (-2.0, 1.5)
    noise: tuple[float, float] = (-6.0, 2.5)
    noise_starts: tuple[float, ...] = (0.0,)
    most_steps: int = 18


_USUAL_PRIOR = Prior()


@dataclass(frozen=True)
class Kernel:
    """Matérn 5/2 over all features, plus a sum of main effects, plus noise.

    `negative_log_posterior` is that on the training set which it was fitted to.
    """

    scales: np.ndarray
    signal: float
    additive: float
    noise: float
    negative_log_posterior: float = 0.0


@dataclass(frozen=True)
class TrainingSet:
    """`noise_variance` is added to the kernel's own, for targets that are imputed."""

    features: np.ndarray
    effects: np.ndarray
    targets: np.ndarray
    noise_variance: np.ndarray


def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    squared = a @ (-2 * b).T
    squared += np.einsum("ij,ij->i", a, a)[:, None]
    squared += np.einsum("ij,ij->i", b, b)
    return np.sqrt(np.abs(squared, out=squared), out=squared)


def _matern(r: np.ndarray) -> np.ndarray:
    """Of distances that already hold the factor √5."""
    k = r / 3
    k += 1
    k *= r
    k += 1
    k *= np.exp(-r)
    return k


def _inverse_factor(covariance: np.ndarray) -> np.ndarray:
    """The inverse of the lower Cholesky factor."""
    jitter = _JITTER
    while True:
        factor, failed = lapack.dpotrf(covariance, lower=True)
        if not failed:
            return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        if not np.isfinite(jitter):
            raise FloatingPointError("The model's covariance is not finite.")
        jitter *= 100
        covariance = covariance + jitter * np.eye(len(covariance))


def _unpack(theta: np.ndarray, owners: np.ndarray) -> Kernel:
    values = np.exp(theta)
    return Kernel(np.sqrt(5 * values[owners]), values[-3], values[-2], values[-1] + _JITTER)


def _negative_log_likelihood(
    theta: np.ndarray, data: TrainingSet, owners: np.ndarray, gram: np.ndarray
) -> tuple[float, np.ndarray]:
    """The marginal one, less its constant, and its gradient in `theta`."""
    kernel = _unpack(theta, owners)
    z = data.features * kernel.scales
    r = distances(z, z)
    smooth = kernel.signal * _matern(r)
    covariance = smooth + kernel.additive * gram
    covariance.flat[:: len(z) + 1] += kernel.noise + data.noise_variance
    root = _inverse_factor(covariance)
    white = root @ data.targets
    alpha = white @ root
    slope = root.T @ root - alpha[:, None] * alpha
    by_distance = slope * ((1 + r) * np.exp(-r))
    by_feature = by_distance.sum(axis=1) @ z**2 - np.einsum("ij,ij->j", z, by_distance @ z)
    gradient = np.bincount(owners, -kernel.signal / 6 * by_feature, len(theta))
    gradient[-3:] = (
        np.vdot(slope, smooth) / 2,
        kernel.additive * np.vdot(slope, gram) / 2,
        kernel.noise * slope.trace() / 2,
    )
    return white @ white / 2 - np.log(root.diagonal()).sum(), gradient


def fit_kernel(data: TrainingSet, owners: np.ndarray, prior: Prior | None = None) -> Kernel:
    """The most probable kernel; `owners` says which coordinate each feature belongs to.

    The result is remembered under the data's own bytes, so remembering can change no answer.
    """
    # Indicators of choices that these rows lack make no difference, but would spoil the cache.
    used = data.features.any(axis=0) | np.append(True, np.diff(owners) > 0)
    columns = [data.features[:, used], data.effects[:, data.effects.any(axis=0)]]
    table = np.column_stack([data.targets, data.noise_variance, *columns])
    key = table.tobytes(), len(table), tuple(owners[used].tolist())
    prior = prior or _USUAL_PRIOR
    fits = (_fit_kernel(*key, prior, start) for start in prior.noise_starts)
    value, theta = min(fits, key=lambda fit: fit[0])
    return replace(_unpack(theta, owners), negative_log_posterior=value)


@lru_cache(maxsize=32)
def _fit_kernel(
    raw: bytes, rows: int, feature_owners: tuple[int, ...], prior: Prior, noise_start: float
) -> tuple[float, np.ndarray]:
    table, owners = np.frombuffer(raw).reshape(rows, -1), np.array(feature_owners)
    features, effects = np.hsplit(table[:, 2:], [len(owners)])
    data = TrainingSet(features, effects, table[:, 0], table[:, 1])
    gram = effects @ effects.T
    d = owners.max() + 1
    mean, width = np.array([prior.scale] * d + [prior.signal, prior.additive, prior.noise]).T

    def unwhiten(v: np.ndarray) -> np.ndarray:
        """The search runs on standard normal variables; the last one shifts all the scales."""
        theta = mean + width * v[:-1]
        theta[:d] += prior.shared_width * v[-1]
        return theta

    def posterior(v: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _negative_log_likelihood(unwhiten(v), data, owners, gram)
        return value + v @ v / 2, np.append(
            width * gradient, prior.shared_width * gradient[:d].sum()
        ) + v

    v, negative_log_posterior, _ = fmin_l_bfgs_b(
        posterior,
        noise_start * (np.arange(d + 4) == d + 2),
        bounds=[(-6, 6)] * (d + 4),
        maxfun=prior.most_steps,
        pgtol=0.1,
        factr=1e12,
    )
    return negative_log_posterior, unwhiten(v)


class GaussianProcess:
    """The posterior given a training set, around a prior mean of zero."""

    def __init__(self, data: TrainingSet, kernel: Kernel) -> None:
        self.kernel = kernel
        self._points = data.features * kernel.scales
        self._effects = data.effects * kernel.additive
        covariance = self._covariance(data.features, data.effects)
        noise = kernel.noise + data.noise_variance
        covariance.flat[:: len(covariance) + 1] += noise
        self._root = _inverse_factor(covariance)
        self._white = self._root @ data.targets
        #: The targets with the noise taken out.
        self.denoised = data.targets - noise * (self._white @ self._root)

    @property
    def squared_error(self) -> float:
        """With `log_determinant`, it adds up to twice the negative log likelihood."""
        return self._white @ self._white

    @property
    def log_determinant(self) -> float:
        return -2 * np.log(self._root.diagonal()).sum()

    def _covariance(self, features: np.ndarray, effects: np.ndarray) -> np.ndarray:
        covariance = _matern(distances(features * self.kernel.scales, self._points))
        covariance *= self.kernel.signal
        covariance += effects @ self._effects.T
        return covariance

    def mean(self, features: np.ndarray, effects: np.ndarray) -> np.ndarray:
        return self._covariance(features, effects) @ (self._white @ self._root)

    def predict(self, features: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and deviation of the noiseless value."""
        white = self._covariance(features, effects) @ self._root.T
        prior = self.kernel.signal + self.kernel.additive * np.einsum("ij,ij->i", effects, effects)
        variance = prior - np.einsum("ij,ij->i", white, white)
        return white @ self._white, np.sqrt(np.maximum(variance, 1e-14))
