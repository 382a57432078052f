"""The Elman network: h(t) = tanh(x(t)·W + h(t−1)·U + b), y(t) = h(t)·V + c."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from optuna_whale.elman._kernels import (
    back_through_time,
    recur,
    recur_runs,
    recur_shared,
    sensitivities,
)

# Steps whose states are held at once in a pod's forward pass; few enough to stay in the cache.
_BLOCK = 256

Slope = Callable[[np.ndarray], np.ndarray]


class Weights(NamedTuple):
    """Views of a vector, or of each row of a pod of vectors. U is None unless it is learned."""

    W: np.ndarray
    b: np.ndarray
    U: np.ndarray | None
    V: np.ndarray
    c: np.ndarray


@dataclass(frozen=True)
class Network:
    """`context` is "learned", "fixed" (U is the identity) or "none" (a feed-forward network)."""

    inputs: int
    hidden: int
    context: str
    outputs: int = 1

    @property
    def _feeds(self) -> int:
        """The rows of W, b and U, which lie stacked at the front of the vector."""
        return self.inputs + 1 + self.hidden * (self.context == "learned")

    @property
    def size(self) -> int:
        return self._feeds * self.hidden + (self.hidden + 1) * self.outputs

    def unpack(self, vector: np.ndarray) -> Weights:
        pod, cut, n = vector.shape[:-1], self._feeds * self.hidden, self.inputs
        inner = vector[..., :cut].reshape(*pod, self._feeds, self.hidden)
        outer = vector[..., cut:].reshape(*pod, self.hidden + 1, self.outputs)
        U = inner[..., n + 1 :, :] if self.context == "learned" else None
        return Weights(
            inner[..., :n, :], inner[..., n, :], U, outer[..., :-1, :], outer[..., -1, :]
        )

    def _context(self, weights: Weights) -> np.ndarray:
        return np.eye(self.hidden) * (self.context == "fixed") if weights.U is None else weights.U

    def forward_pod(self, pod: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The first output of each whale at each step, as (step, whale)."""
        w, whales = self.unpack(pod), len(pod)
        shape = (whales, self.hidden, self.hidden)
        context = np.broadcast_to(self._context(w), shape).transpose(1, 2, 0).copy()
        W, readout = w.W.transpose(1, 2, 0).reshape(self.inputs, -1), w.V[..., 0].T.copy()
        bias, state = w.b.T.ravel(), np.zeros((self.hidden, whales))
        outputs = np.empty((len(x), whales))
        for first in range(0, len(x), _BLOCK):
            drive = x[first : first + _BLOCK] @ W
            drive += bias
            states = drive.reshape(-1, self.hidden, whales)
            recur(states, context, state)
            outputs[first : first + _BLOCK] = np.einsum("thw,hw->tw", states, readout)
            state = states[-1]
        return outputs + w.c[:, 0]

    def _states(self, w: Weights, x: np.ndarray, start: np.ndarray) -> np.ndarray:
        drive = x.reshape(-1, self.inputs) @ w.W + w.b
        states = drive.reshape(len(x), len(start), self.hidden)
        recur_shared(states, self._context(w), start)
        return states

    def forward(
        self, vector: np.ndarray, x: np.ndarray, fresh: np.ndarray | None = None
    ) -> np.ndarray:
        """The outputs at each step, from a context of zeros at the first and the `fresh` ones."""
        w = self.unpack(vector)
        states = (x @ w.W.astype(x.dtype)).astype(float, copy=False)
        states += w.b
        recur_runs(states, self._context(w), np.zeros(len(x), bool) if fresh is None else fresh)
        return states @ w.V + w.c

    def jacobian(self, vector: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The derivative of the single output at each step, in each weight."""
        w, ones = self.unpack(vector), np.ones((len(x), 1))
        states = self._states(w, x, np.zeros((1, self.hidden)))[:, 0]
        feed = np.hstack([x, ones, np.vstack([0 * states[:1], states[:-1]])])[:, : self._feeds]
        inner = sensitivities(feed.copy(), states, self._context(w), w.V[:, 0].copy())
        return np.hstack([inner, states, ones])

    def gradient(
        self, vector: np.ndarray, x: np.ndarray, start: np.ndarray, slope: Slope
    ) -> tuple[np.ndarray, np.ndarray]:
        """A loss's gradient over stretches `x` of (step, lane, input), and the states passed.

        `slope` turns the outputs, one row per step and lane, into the loss's gradient in them.
        """
        w, gradient = self.unpack(vector), np.empty_like(vector)
        states = self._states(w, x, start)
        flat = states.reshape(-1, self.hidden)
        error = slope(flat @ w.V + w.c)
        pull = np.dot(error, w.V.T)
        back_through_time(pull.reshape(states.shape), states, self._context(w))
        g, lanes = self.unpack(gradient), len(start)
        g.W[:], g.b[:] = x.reshape(-1, self.inputs).T @ pull, pull.sum(axis=0)
        g.V[:], g.c[:] = flat.T @ error, error.sum(axis=0)
        if g.U is not None:
            g.U[:] = start.T @ pull[:lanes] + flat[:-lanes].T @ pull[lanes:]
        return gradient, states
