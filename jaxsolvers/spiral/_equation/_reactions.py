"""The standard models. Each maps the excitation u and the recovery v at a point to their rates of change."""

from collections.abc import Callable

import equinox as eqx
from jax import Array

Pair = tuple[Array, Array]  # u and v, or anything else with one array for each.
Reaction = Callable[[Array, Array], Pair]
Parameter = float | Array  # A number, or an array over the grid.
TipLevels = tuple[Parameter, Parameter | None]


class Model(eqx.Module):
    """A reaction that also knows where its tips lie and how to start a spiral."""

    @property
    def tip_levels(self) -> TipLevels:
        """u and v at a tip. None for v means the point where u stands still."""
        raise NotImplementedError

    @property
    def _rest_and_peak(self) -> tuple[tuple[Parameter, Parameter], tuple[Parameter, Parameter]]:
        """For u and for v, the values on the two sides of a broken wave."""
        raise NotImplementedError


class Barkley(Model):
    """u' = u (1 - u) (u - (v + b) / a) / eps and v' = u - v. The defaults give a rigidly rotating spiral.

    Each parameter is a number, or an array over the grid.

    Attributes:
        a: A larger value lengthens the excitation.
        b: The threshold at rest is b / a.
        eps: The ratio of the time scales of u and v.
    """

    a: Parameter = 0.8
    b: Parameter = 0.05
    eps: Parameter = 0.02

    def __call__(self, u: Array, v: Array) -> Pair:
        # Reciprocals cost one division a step, and not one a node.
        return u * (1 - u) * (u - (v + self.b) * (1 / self.a)) * (1 / self.eps), u - v

    @property
    def tip_levels(self) -> TipLevels:
        return 0.5, self.a / 2 - self.b

    @property
    def _rest_and_peak(self) -> tuple[tuple[Parameter, Parameter], tuple[Parameter, Parameter]]:
        return (0.0, 1.0), (0.0, self.a / 2)


class FitzHughNagumo(Model):
    """u' = (u - u³/3 - v) / eps and v' = eps (u - a v + b). The defaults give a rigidly rotating spiral.

    Each parameter is a number, or an array over the grid.

    Attributes:
        a: The rate at which v decays, over eps.
        b: It sets the resting state, and so the threshold.
        eps: The time scale of u, and the reciprocal of that of v.
    """

    a: Parameter = 0.5
    b: Parameter = 0.68
    eps: Parameter = 0.3

    def __call__(self, u: Array, v: Array) -> Pair:
        return (u - u * u * u * (1 / 3) - v) * (1 / self.eps), self.eps * (u - self.a * v + self.b)

    @property
    def tip_levels(self) -> TipLevels:
        return 0.0, 0.0

    @property
    def _rest_and_peak(self) -> tuple[tuple[Parameter, Parameter], tuple[Parameter, Parameter]]:
        return (-1.1, 1.7), (-0.65, 0.8)


class Cardiac(Model):
    """u' = m u (1 - u) (u - alpha) - u v and v' = eps (delta (u - gamma) (beta - u) - v - v0), with time in ms.

    This is Yolohtli's model, with its defaults. They go with a diffusivity of 0.001 cm²/ms.

    Each parameter is a number, or an array over the grid.

    Attributes:
        m: The rate of excitation, in 1/ms.
        alpha: The threshold of u.
        beta: The upper root of the parabola that v relaxes to.
        gamma: Its lower root.
        delta: Its steepness.
        eps: The rate of recovery, in 1/ms.
        v0: How far that parabola is lowered.
    """

    m: Parameter = 1.0
    alpha: Parameter = 0.2
    beta: Parameter = 1.1
    gamma: Parameter = 0.0
    delta: Parameter = 1.0
    eps: Parameter = 0.005
    v0: Parameter = 0.0

    def __call__(self, u: Array, v: Array) -> Pair:
        recovery = self.delta * (u - self.gamma) * (self.beta - u) - v - self.v0
        return self.m * u * (1 - u) * (u - self.alpha) - u * v, self.eps * recovery

    @property
    def tip_levels(self) -> TipLevels:
        return 0.7, None

    @property
    def _rest_and_peak(self) -> tuple[tuple[Parameter, Parameter], tuple[Parameter, Parameter]]:
        return (0.0, 1.0), (0.0, 1.0)
