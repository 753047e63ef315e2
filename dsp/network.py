"""The forward pass of a small fully connected network."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .types import Floats


@dataclass(frozen=True)
class Network:
    layers: list[tuple[Floats, Floats]]  # weights [inputs, outputs] and bias, with ReLU between layers

    @cached_property
    def _biases(self) -> list[Floats]:
        """relu(x + b) is max(x, -b) + b, and the next layer's bias can take in that b: one pass, not two."""
        biases = [self.layers[0][1]]
        for weights, bias in self.layers[1:]:
            biases.append(biases[-1] @ weights + bias)
        return biases

    def __call__(self, values: Floats) -> Floats:
        """[rows, inputs] to [rows, outputs]."""
        values = values @ self.layers[0][0]
        for (weights, _), bias in zip(self.layers[1:], self._biases, strict=False):
            values = np.maximum(values, -bias, out=values) @ weights
        values += self._biases[-1]
        return np.asarray(values)

    def to_arrays(self, prefix: str) -> dict[str, Floats]:
        return {
            f"{prefix}.{name}{index}": array
            for index, layer in enumerate(self.layers)
            for name, array in zip(("weights", "bias"), layer, strict=True)
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Floats], prefix: str) -> Self:
        depth = sum(name.startswith(f"{prefix}.weights") for name in arrays)
        return cls(
            [(arrays[f"{prefix}.weights{index}"], arrays[f"{prefix}.bias{index}"]) for index in range(depth)]
        )
