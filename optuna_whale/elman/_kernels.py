"""The loops over time, compiled. All that does not depend on the previous step is left to BLAS."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np


def _compiled(function: Callable[..., Any]) -> Any:
    kernel = numba.njit(nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})(function)
    # A container's user may have no folder to write to, and then compiles each time.
    with suppress(RuntimeError):
        kernel.enable_caching()
    return kernel


@_compiled
def _tanh_in_place(values: np.ndarray) -> None:
    """Within 1e-10 of tanh, in plain arithmetic, which vectorises where the library call cannot.

    Lambert's continued fraction gives tanh(x/16), and the doubling formula is applied four times.
    """
    for i in range(len(values)):
        x = min(max(values[i], -20.0), 20.0) / 16
        s = x * x
        top = x * (135135 + s * (17325 + s * (378 + s)))
        bottom = 135135 + s * (62370 + s * (3150 + 28 * s))
        for _ in range(4):
            top, bottom = 2 * top * bottom, top * top + bottom * bottom
        values[i] = top / bottom


@_compiled
def recur(drive: np.ndarray, context: np.ndarray, start: np.ndarray) -> None:
    """Turn `drive` (step, unit, lane) into hidden states, in place.

    A lane is one whale, with its own `context[:, :, lane]`. Lanes come last, so that the
    processor advances several at once.
    """
    steps, units, lanes = drive.shape
    previous = start
    for t in range(steps):
        now = drive[t]
        for j in range(units):
            for i in range(units):
                for lane in range(lanes):
                    now[j, lane] += previous[i, lane] * context[i, j, lane]
        _tanh_in_place(now.reshape(-1))
        previous = now


@_compiled
def recur_shared(drive: np.ndarray, context: np.ndarray, start: np.ndarray) -> None:
    """The same for `drive` (step, lane, unit), where lanes share one network."""
    previous = start
    for t in range(len(drive)):
        now = drive[t]
        now += previous @ context
        _tanh_in_place(now.reshape(-1))
        previous = now


@_compiled
def back_through_time(pull: np.ndarray, states: np.ndarray, context: np.ndarray) -> None:
    """Turn the loss's gradient in the states into its gradient in the drive, in place."""
    for t in range(len(pull) - 1, -1, -1):
        now = pull[t]
        if t + 1 < len(pull):
            now += pull[t + 1] @ context.T
        flat, state = now.reshape(-1), states[t].reshape(-1)
        for i in range(len(flat)):
            flat[i] *= 1 - state[i] * state[i]


@_compiled
def sensitivities(
    feed: np.ndarray, states: np.ndarray, context: np.ndarray, readout: np.ndarray
) -> np.ndarray:
    """The output's derivative at each step in the matrix that multiplies `feed`, flattened.

    The states' derivatives are carried forward (real-time recurrent learning).
    """
    steps, units = states.shape
    carried = np.zeros((units, feed.shape[1] * units))
    result = np.empty((steps, carried.shape[1]))
    for t in range(steps):
        carried = context.T @ carried
        for j in range(units):
            row = carried[j]
            for i in range(feed.shape[1]):
                row[i * units + j] += feed[t, i]
            slope = 1 - states[t, j] * states[t, j]
            for i in range(len(row)):
                row[i] *= slope
        result[t] = readout @ carried
    return result


@_compiled
def recur_runs(drive: np.ndarray, context: np.ndarray, fresh: np.ndarray) -> None:
    """Turn `drive` (step, unit) into hidden states, starting from zeros at each `fresh` step."""
    for t in range(len(drive)):
        now = drive[t]
        if t and not fresh[t]:
            for i in range(len(now)):
                previous = drive[t - 1, i]
                for j in range(len(now)):
                    now[j] += previous * context[i, j]
        _tanh_in_place(now)


@_compiled
def fading_means(values: np.ndarray, fresh: np.ndarray, rate: float) -> np.ndarray:
    means, mean = np.empty(len(values)), 0.0
    for t in range(len(values)):
        mean = rate * values[t] + (0.0 if fresh[t] else (1 - rate) * mean)
        means[t] = mean
    return means


@_compiled
def track_quantiles(
    quantiles: np.ndarray,
    widths: np.ndarray,
    errors: np.ndarray,
    age: np.ndarray,
    levels: np.ndarray,
    delay: int,
    rate: float,
) -> None:
    """A miss moves a quantile outwards and a hit inwards, in place, once the outcome is known."""
    shift = np.zeros(len(levels))
    for t in range(len(errors)):
        for k in range(len(levels)):
            if age[t] < delay:
                shift[k] = 0
            elif not np.isnan(errors[t - delay]):
                shift[k] += rate * (levels[k] - (errors[t - delay] <= quantiles[t - delay, k]))
            quantiles[t, k] += shift[k] * widths[t]


@_compiled
def sum_of_trees(
    x: np.ndarray,
    roots: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    values: np.ndarray,
    depth: int,
) -> np.ndarray:
    """A leaf is its own child, so many rows descend side by side, without a branch."""
    total, nodes = np.zeros(len(x)), np.empty(256, np.uint32)
    for first in range(0, len(x), len(nodes)):
        rows = x[first : first + len(nodes)]
        for root in roots:
            nodes[:] = root
            for _ in range(depth):
                for i in range(len(rows)):
                    node = nodes[i]
                    nodes[i] = children[node, np.uint8(rows[i, features[node]] > thresholds[node])]
            for i in range(len(rows)):
                total[first + i] += values[nodes[i]]
    return total
