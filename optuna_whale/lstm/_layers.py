"""The kinds of layer, each with the names and shapes of its weights.

A layer only describes. `_stock` builds it in Keras, which is the reference, `_fused` trains it
quickly, and `_forward` applies it in NumPy.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Layer:
    @property
    def shapes(self) -> Shapes:
        """Named "Keras layer/variable", in Keras's order."""
        return {}


@dataclass(frozen=True)
class Views(Layer):
    """Four channels for each one, in four blocks.

    The first two are its level and its change since the step before, each as
    `gain * asinh((value - offset) / scale)`, which tames heavy tails. The other two are the same,
    standardised within the case, which shows its shape whatever its size.
    """

    offset: Sequence[float]
    scale: Sequence[float]
    gain: Sequence[float]

    epsilon: ClassVar[float] = 1e-6


@dataclass(frozen=True)
class Convolution(Layer):
    """Centred on every `stride`-th step, with zeros beyond a case's ends."""

    name: str
    inputs: int
    filters: int
    width: int
    stride: int = 1

    @property
    def shapes(self) -> Shapes:
        return {f"{self.name}/kernel": (self.width, self.inputs, self.filters)}


@dataclass(frozen=True)
class MaxPooling(Layer):
    """The maximum of every `steps` steps, and of those left over at a case's end."""

    steps: int


@dataclass(frozen=True)
class BatchNormalization(Layer):
    name: str
    inputs: int

    # Short trainings need the moving moments to forget quickly.
    momentum: ClassVar[float] = 0.9
    epsilon: ClassVar[float] = 1e-3

    @property
    def shapes(self) -> Shapes:
        variables = ("gamma", "beta", "moving_mean", "moving_variance")
        return {f"{self.name}/{variable}": (self.inputs,) for variable in variables}


@dataclass(frozen=True)
class ReLU(Layer):
    pass


@dataclass(frozen=True)
class LSTM(Layer):
    name: str
    inputs: int
    units: int

    @property
    def shapes(self) -> Shapes:
        return self._cell(self.name)

    def _cell(self, name: str) -> Shapes:
        gates = 4 * self.units
        return {
            f"{name}/kernel": (self.inputs, gates),
            f"{name}/recurrent_kernel": (self.units, gates),
            f"{name}/bias": (gates,),
        }


@dataclass(frozen=True)
class BidirectionalLSTM(LSTM):
    """The forward outputs, then those of a second LSTM that starts at the case's own end."""

    @property
    def shapes(self) -> Shapes:
        return self._cell(self.name) | self._cell(f"{self.name}_backward")


@dataclass(frozen=True)
class Dropout(Layer):
    rate: float


@dataclass(frozen=True)
class LastStep(Layer):
    """Hands each case's last step to the head, and passes the steps on unchanged."""


@dataclass(frozen=True)
class MeanAndMax(Layer):
    """Hands each case's mean and maximum to the head, and passes the steps on unchanged."""


@dataclass(frozen=True)
class PositiveShares(Layer):
    """Hands the head, for each dilated filter, the share of the steps at which it is positive.

    It reads only `channels`, at every `stride`-th step, and passes the steps on unchanged.
    """

    name: str
    channels: Sequence[int]
    filters: int
    dilation: int
    stride: int

    width: ClassVar[int] = 9

    @property
    def shapes(self) -> Shapes:
        kernel = self.width, len(self.channels), self.filters
        return {f"{self.name}/kernel": kernel, f"{self.name}/bias": (self.filters,)}


@dataclass(frozen=True)
class ByLength(Layer):
    """Scales all that has been handed to the head by √(the case's length / `longest`).

    The length is first clipped to these two, so that no unfamiliar one is extrapolated to.
    """

    shortest: int
    longest: int


@dataclass(frozen=True)
class Head(Layer):
    """From here on a row is a case: all that the layers before have handed over, side by side."""


@dataclass(frozen=True)
class Dense(Layer):
    name: str
    inputs: int
    units: int

    @property
    def shapes(self) -> Shapes:
        return {
            f"{self.name}/kernel": (self.inputs, self.units),
            f"{self.name}/bias": (self.units,),
        }
