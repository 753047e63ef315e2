"""The forward pass of a small fully connected network."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .types import Floats


@dataclass(frozen=True)
class Network:
    layers: list[tuple[Floats, Floats]]  # weights [inputs, outputs] and bias, with ReLU between layers

    def __call__(self, values: Floats) -> Floats:
        """[rows, inputs] to [rows, outputs]."""
        for index, (weights, bias) in enumerate(self.layers):
            if index:
                np.maximum(values, 0, out=values)
            values = values @ weights
            values += bias
        return values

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
