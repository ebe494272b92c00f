"""Dispersion curves, and a profile beside its fit."""

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from ..dispersion import Curve, Profile


def draw(result: Curve | Profile) -> Figure:
    """The phase and group speeds of each column; or a profile with one spread to each side, and its fit."""
    return _curves(result) if isinstance(result, Curve) else _profile(result)


def _curves(curve: Curve) -> Figure:
    figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
    periods = np.reshape(curve.periods, (-1, curve.phase.shape[-1]))[0]
    order = np.argsort(periods)
    for name, style in (("phase", "C0-"), ("group", "C1--")):
        speeds = np.reshape(getattr(curve, name), (-1, len(periods)))
        axes.semilogx(periods[order], speeds[:, order].T, style)[0].set_label(name)
    axes.set(xlabel="period", ylabel="speed")
    axes.legend()
    return figure


def _profile(profile: Profile) -> Figure:
    figure, (section, fit) = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained", width_ratios=(2, 3))
    edges = np.append(profile.depth, 1.1 * profile.depth[-1])
    low, high = (profile.vs * np.exp(side * profile.spread) for side in (-1, 1))
    section.stairs(high, edges, baseline=low, orientation="horizontal", fill=True, alpha=0.25, label="± spread")
    section.stairs(profile.vs, edges, baseline=None, orientation="horizontal", color="C0")
    section.set(xlabel="Vs", ylabel="depth", ylim=(edges[-1], 0))
    section.legend()
    fit.errorbar(profile.periods, profile.measured, profile.errors, fmt="k.", label="measured")
    fit.plot(profile.periods, profile.predicted, "C0o", fillstyle="none", label="predicted")
    fit.set(xlabel="period", ylabel="speed", xscale="log")
    fit.legend()
    return figure
