"""Fits a Network by Adam. scikit-learn's networks cannot mix losses or stream their batches."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np

from ...dsp.degrade import Random
from ...dsp.network import Network
from ...dsp.types import Floats

# Inputs, and the function that gives the loss's gradient for the outputs that they lead to.
type Batch = tuple[Floats, Callable[[Floats], Floats]]
type Steps = tuple[Iterable[int], int]  # the numbers from 1, perhaps through a progress bar, and the last

_PEAK_RATE = 3e-3
_WEIGHT_DECAY = 0.02
_LEAST_STIR = 1e-3


def gradients(network: Network, batch: Batch) -> list[Floats]:
    """Of the batch's mean loss, for the weights and then the bias of each layer in turn."""
    inputs, loss_gradient = batch
    activations = [inputs]
    for layer in network.layers[:-1]:
        hidden = Network([layer])(activations[-1])
        activations.append(np.maximum(hidden, 0, out=hidden))
    error = loss_gradient(Network(network.layers[-1:])(activations[-1])) / np.float32(len(inputs))
    found: list[Floats] = []
    for (weights, _), below in zip(network.layers[::-1], activations[::-1], strict=True):
        found[:0] = [below.T @ error, error.sum(0)]
        if below is not inputs:
            error = error @ weights.T
            error *= below > 0
    return found


def fit_network(sizes: Sequence[int], draw: Callable[[], Batch], steps: Steps, random: Random) -> Network:
    network = Network(
        [
            (
                random.standard_normal((inputs, outputs), np.float32) / inputs**0.5,
                np.zeros(outputs, np.float32),
            )
            for inputs, outputs in pairwise(sizes)
        ]
    )
    parameters = [array for layer in network.layers for array in layer]
    momenta, energies = ([np.zeros_like(array) for array in parameters] for _ in range(2))
    numbers, last = steps
    for step in numbers:
        pace = _PEAK_RATE * min(20 * step / last, 1 - step / (last + 1))
        for array, gradient, momentum, energy in zip(
            parameters, gradients(network, draw()), momenta, energies, strict=True
        ):
            gradient += 1e-15  # a dead unit's averages would decay into denormals, which are slow
            momentum += 0.1 * (gradient - momentum)
            energy += 0.02 * (gradient * gradient - energy)
            array *= 1 - pace * _WEIGHT_DECAY
            array -= pace * momentum / (np.sqrt(energy / (1 - 0.98**step)) + 1e-8)
    return network


def for_raw_inputs(network: Network, mean: Floats, spread: Floats) -> Network:
    """From one that was fitted on standardised inputs."""
    (weights, bias), *rest = network.layers
    return Network([(weights / spread[:, None], bias - (mean / spread) @ weights), *rest])


def without_dead_units(network: Network, inputs: Floats) -> Network:
    """Training leaves units that no input stirs, and they cost as much to run as the others."""
    layers, values = network.layers[:1], inputs
    for weights, bias in network.layers[1:]:
        values = np.maximum(Network(layers[-1:])(values), 0)
        alive = np.flatnonzero(np.ptp(values, 0) > _LEAST_STIR)
        layers[-1] = (layers[-1][0].take(alive, 1), layers[-1][1][alive])
        layers.append((weights[alive], bias + values[0] @ weights - values[0, alive] @ weights[alive]))
        values = values[:, alive]
    return Network(layers)
