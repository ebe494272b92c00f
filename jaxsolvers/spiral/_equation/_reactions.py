"""The standard models. Each maps the excitation u and the recovery v at a point to their rates of change."""

from typing import Any

import equinox as eqx
from jax import Array

Pair = tuple[Array, Array]  # u and v, or anything else with one array for each.


class Model(eqx.Module):
    """A reaction that also knows where its tips lie and how to start a spiral."""

    @property
    def tip_levels(self) -> tuple[Any, Any]:
        """u and v at a tip. None for v means the point where u stands still."""
        raise NotImplementedError

    @property
    def _rest_and_peak(self) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
        """For u and for v, the values on the two sides of a broken wave."""
        raise NotImplementedError


class Barkley(Model):
    """u' = u (1 - u) (u - (v + b) / a) / eps and v' = u - v. The defaults give a rigidly rotating spiral."""

    a: Any = 0.8
    b: Any = 0.05
    eps: Any = 0.02

    def __call__(self, u: Array, v: Array) -> Pair:
        # Reciprocals cost one division a step, and not one a node.
        return u * (1 - u) * (u - (v + self.b) * (1 / self.a)) * (1 / self.eps), u - v

    @property
    def tip_levels(self) -> tuple[Any, Any]:
        return 0.5, self.a / 2 - self.b

    @property
    def _rest_and_peak(self) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
        return (0.0, 1.0), (0.0, self.a / 2)


class FitzHughNagumo(Model):
    """u' = (u - u³/3 - v) / eps and v' = eps (u - a v + b). The defaults give a rigidly rotating spiral."""

    a: Any = 0.5
    b: Any = 0.68
    eps: Any = 0.3

    def __call__(self, u: Array, v: Array) -> Pair:
        return (u - u * u * u * (1 / 3) - v) * (1 / self.eps), self.eps * (u - self.a * v + self.b)

    @property
    def tip_levels(self) -> tuple[Any, Any]:
        return 0.0, 0.0

    @property
    def _rest_and_peak(self) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
        return (-1.1, 1.7), (-0.65, 0.8)


class Cardiac(Model):
    """u' = m u (1 - u) (u - alpha) - u v and v' = eps (delta (u - gamma) (beta - u) - v - v0), with time in ms.

    This is Yolohtli's model, with its defaults. They go with a diffusivity of 0.001 cm²/ms.
    """

    m: Any = 1.0
    alpha: Any = 0.2
    beta: Any = 1.1
    gamma: Any = 0.0
    delta: Any = 1.0
    eps: Any = 0.005
    v0: Any = 0.0

    def __call__(self, u: Array, v: Array) -> Pair:
        recovery = self.delta * (u - self.gamma) * (self.beta - u) - v - self.v0
        return self.m * u * (1 - u) * (u - self.alpha) - u * v, self.eps * recovery

    @property
    def tip_levels(self) -> tuple[Any, Any]:
        return 0.7, None

    @property
    def _rest_and_peak(self) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
        return (0.0, 1.0), (0.0, 1.0)
