"""The state of Adam or of SGD, between scikit-learn's optimizer and the device."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.neural_network._sklearn import Adam, HostOptimizer
from pytest_gpuaccel.engine.neural_network.network import Optimizer, Rule, Trainer, Weights


def upload(trainer: Trainer, host: HostOptimizer, alpha: float) -> Optimizer:
    """Return the device's form of it."""

    def moments(values: list[HostArray]) -> DeviceArray:
        return trainer.upload(Weights(values[: len(values) // 2], values[len(values) // 2 :]))

    if isinstance(host, Adam):
        decays = float(host.beta_1), float(host.beta_2), float(host.epsilon)
        return Optimizer(Rule.ADAM.value, float(alpha), *decays, moments(host.ms), moments(host.vs))
    rule, velocities = Rule.NESTEROV if host.nesterov else Rule.MOMENTUM, moments(host.velocities)
    return Optimizer(rule.value, float(alpha), float(host.momentum), 0.0, 0.0, velocities, None)


def download(trainer: Trainer, optimizer: Optimizer, host: HostOptimizer) -> None:
    """Replace the moments of scikit-learn's, from which `partial_fit` goes on."""

    def moments(values: DeviceArray) -> list[HostArray]:
        return [each for part in trainer.download(values) for each in part]

    if isinstance(host, Adam):
        assert optimizer.second_moments is not None
        host.ms, host.vs = moments(optimizer.first_moments), moments(optimizer.second_moments)
    else:
        host.velocities = moments(optimizer.first_moments)


def advance(host: HostOptimizer, n_steps: int) -> HostArray:
    """Return the learning rates of the next steps, and count them as taken."""
    if not isinstance(host, Adam):
        return np.full(n_steps, host.learning_rate)
    t = host.t + np.arange(1.0, n_steps + 1)
    rates = host.learning_rate_init * np.sqrt(1 - host.beta_2**t) / (1 - host.beta_1**t)
    host.t, host.learning_rate = host.t + n_steps, rates[-1]
    return rates
