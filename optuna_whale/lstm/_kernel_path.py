"""A linear path beside the networks: fixed random filters, and ridge regression on their outputs.

It follows the ROCKET family (Dempster, Petitjean and Webb 2020). With few cases its errors are
unlike a trained network's, so their blend is better than either.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import RidgeCV

from optuna_whale._data.sequences import Sequences
from optuna_whale.lstm import _layers as layers
from optuna_whale.lstm import _packing as packing
from optuna_whale.lstm._forward import convolved, forward
from optuna_whale.lstm._network import Network, Trained, Weights
from optuna_whale.lstm._training import TrainingSet
from optuna_whale.lstm._views import views_of

# Each bank of filters has one dilation, and reads the levels or the changes of a few channels.
_BANKS, _FILTERS, _MOST_CHANNELS = 24, 192, 6
# Longer cases are read with a stride.
_MOST_POSITIONS = 1000
# Ridge's cost grows with the cube of the cases. With more, the networks need little help.
_MOST_CASES = 1500
# The cases whose outputs set the filters' thresholds.
_EXAMPLES = 64
# Percentiles. A case of a rarer length would outweigh the others in the regression.
_USUAL_LENGTHS = 2, 98
_PENALTIES = np.logspace(-3, 1, 9) * _BANKS * _FILTERS


class KernelPath:
    """Draws the filters, and keeps their outputs on a sample of the training cases."""

    def __init__(self, training: TrainingSet, seed: int) -> None:
        rng, cases = np.random.default_rng(seed), training.cases
        self._training, self._cases = training, cases[class_sample(cases.labels, _MOST_CASES, rng)]
        examples = cases[rng.permutation(len(cases))[:_EXAMPLES]]
        x = views_of(training.views, examples.packed(), examples.lengths)
        self._weights: Weights = {}
        stride = math.ceil(training.steps / _MOST_POSITIONS)
        widest = max((training.steps - 1) / (layers.PositiveShares.width - 1), 1)
        self._layers: list[layers.Layer] = [training.views]
        for i, dilation in enumerate(np.geomspace(1, widest, _BANKS).astype(int).tolist()):
            channels = rng.permutation(cases.channels)[:_MOST_CHANNELS] + i % 2 * cases.channels
            bank = layers.PositiveShares(f"bank_{i}", channels.tolist(), _FILTERS, dilation, stride)
            kernel = _random_filters(rng, bank.width, len(channels))
            patches = packing.patches(examples.lengths, bank.width, stride, dilation)
            outputs = convolved(x[:, channels], rng.choice(patches, _FILTERS), kernel)
            # A threshold that equals a recurring output would leave the count to rounding.
            bias = rng.choice([-1e-3, 1e-3], _FILTERS).astype(np.float32) - outputs.diagonal()
            self._layers.append(bank)
            self._weights |= dict(zip(bank.shapes, (kernel, bias), strict=True))
        # Shares hide how long a case is, which often tells gestures apart.
        usual = np.percentile(cases.lengths, _USUAL_LENGTHS).astype(int).tolist()
        self._layers += [layers.ByLength(*usual), layers.Head()]
        self._features = self._features_of(self._cases)

    def _features_of(self, cases: Sequences) -> np.ndarray:
        return forward(Network(cases.channels, self._layers), self._weights, cases)

    def _ridge(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        features, labels = self._features[rows].astype(float), self._cases.labels[rows]
        deviation = features.std(axis=0)
        scale = deviation + 0.01 * deviation.mean() + 1e-9
        classes, even = len(self._training.counts), self._training.settings.imbalance != "none"
        weights = len(labels) / classes / np.bincount(labels)[labels] if even else None
        ridge = RidgeCV(_PENALTIES).fit(features / scale, np.eye(classes)[labels], weights)
        # In the order of a loaded model's weights, since BLAS rounds by the order in memory.
        kernel = np.ascontiguousarray((ridge.coef_ / scale).T, np.float32)
        return kernel, ridge.intercept_.astype(np.float32)

    def held_out_scores(self, splits: Sequence[tuple[Sequences, Sequences]]) -> np.ndarray:
        """For each split's held-out cases, from a fit to its other cases."""
        scores = []
        for train, held in splits:
            kernel, bias = self._ridge(np.isin(self._cases.starts, train.starts))
            if np.isin(held.starts, self._cases.starts).all():
                features = self._features[self._cases.places_of(held)]
            else:
                features = self._features_of(self._training.alike(held))
            scores.append(features @ kernel + bias)
        return np.vstack(scores)

    def fitted(self) -> Trained:
        dense = layers.Dense("logits", self._features.shape[1], len(self._training.counts))
        weights = self._weights | dict(zip(dense.shapes, self._ridge(slice(None)), strict=True))
        return Trained(Network(self._cases.channels, [*self._layers, dense]), weights)


def _random_filters(rng: np.random.Generator, width: int, channels: int) -> np.ndarray:
    """Each sums to zero over time, and reads from one channel to all, mostly few."""
    kernel = rng.standard_normal((width, channels, _FILTERS))
    counts = ((channels + 1) ** rng.random(_FILTERS)).astype(int)
    read = rng.random((channels, _FILTERS)).argsort(axis=0) < counts
    return ((kernel - kernel.mean(axis=0)) * read).astype(np.float32)


def class_sample(labels: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """The sorted places of at most so many cases. The commonest classes give way first."""
    order = rng.permutation(len(labels))
    order = order[labels[order].argsort(kind="stable")]
    ranks = np.arange(len(order)) - labels[order].searchsorted(labels[order])
    return np.sort(order[ranks.argsort(kind="stable")[:most]])
