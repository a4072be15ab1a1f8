"""Small ReLU networks, trained in torch and then kept as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from jaxtyping import Float
from torch import nn

from bench.store.cache import Arrays


def network(widths: Sequence[int], generator: torch.Generator, batch_norm: bool = False) -> nn.Sequential:
    """On the CPU. `widths` run from the input to the output, which is linear."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        if layers:
            layers += [nn.BatchNorm1d(inputs), nn.ReLU()] if batch_norm else [nn.ReLU()]
        layers.append(nn.Linear(inputs, outputs))
        for parameter in layers[-1].parameters():
            nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5, generator)
    return nn.Sequential(*layers)


@dataclass(frozen=True, eq=False)
class Perceptron:
    layers: tuple[Float[np.ndarray, "inputs+1 outputs"], ...]
    """The last row of each is its bias."""

    @staticmethod
    def of(trained: nn.Sequential) -> Perceptron:
        linear = (layer for layer in trained if isinstance(layer, nn.Linear))
        return Perceptron(tuple(torch.vstack([one.weight.T, one.bias]).detach().cpu().numpy() for one in linear))

    def arrays(self) -> Arrays:
        return {f"layer.{index}": layer for index, layer in enumerate(self.layers)}

    @staticmethod
    def from_arrays(arrays: Arrays) -> Perceptron:
        return Perceptron(tuple(arrays[f"layer.{i}"] for i in range(sum(key.startswith("layer.") for key in arrays))))

    def hidden(self, values: Float[np.ndarray, "n inputs"]) -> Float[np.ndarray, "n width"]:
        """What the last layer is given."""
        for layer in self.layers[:-1]:
            values = values @ layer[:-1]
            values += layer[-1]
            np.maximum(values, 0, out=values)
        return values

    def __call__(self, values: Float[np.ndarray, "n inputs"]) -> Float[np.ndarray, "n outputs"]:
        return self.hidden(values) @ self.layers[-1][:-1] + self.layers[-1][-1]
