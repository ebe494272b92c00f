"""Exact solutions for an ideal gas with γ = 1.4."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

GAMMA = 1.4


def riemann_density(left, right, speed):
    """The density along x / t = `speed`, after gases of (ρ, u, p) `left` and `right` meet at x = 0."""

    def slowing(p, density, _, pressure):
        """The change of velocity across the shock or the fan that takes one side to the pressure p."""
        if p > pressure:
            return (p - pressure) / np.sqrt(1.2 * density * (p + pressure / 6))
        return 5 * np.sqrt(GAMMA * pressure / density) * ((p / pressure) ** (1 / 7) - 1)

    p = brentq(lambda p: slowing(p, *left) + slowing(p, *right) + right[1] - left[1], 1e-9, 1e6, xtol=1e-14)
    contact = left[1] - slowing(p, *left)

    def left_of_contact(density, velocity, pressure, contact, speed):
        if p > pressure:
            shocked = density * (p + pressure / 6) / (p / 6 + pressure)
            return np.where(speed < (shocked * contact - density * velocity) / (shocked - density), density, shocked)
        sound = np.sqrt(GAMMA * pressure / density)
        return density * np.clip((5 + (velocity - speed) / sound) / 6, (p / pressure) ** (1 / 7), 1) ** 5

    mirrored = right[0], -right[1], right[2], -contact, -speed
    return np.where(speed < contact, left_of_contact(*left, contact, speed), left_of_contact(*mirrored))


def sedov(energy, time):
    """A line blast in cold gas of unit density: the shock's radius, and the density as a function of the radius."""

    # With ξ = r / R and D = dR/dt = R / 2t, the flow is ρ = g(ξ), u = D f(ξ) and p = D² h(ξ).
    def slopes(xi, flow):
        f, g, h, _ = flow
        drift = f - xi
        euler = [[g, drift, 0], [drift, 0, 1 / g], [0, -GAMMA * drift / g, drift / h]]
        return [*np.linalg.solve(euler, [-g * f / xi, f, 2]), -2 * np.pi * xi * (g * f**2 / 2 + h / (GAMMA - 1))]

    behind_shock = [2 / (GAMMA + 1), (GAMMA + 1) / (GAMMA - 1), 2 / (GAMMA + 1), 0]
    inside = solve_ivp(slopes, (1, 0.02), behind_shock, rtol=1e-10, atol=1e-14, dense_output=True)
    radius = (4 * energy * time**2 / inside.y[3, -1]) ** 0.25  # The energy is D² R² times that integral.
    return radius, lambda r: np.where(r > radius, 1, inside.sol(np.clip(r / radius, 0.02, 1))[1])
