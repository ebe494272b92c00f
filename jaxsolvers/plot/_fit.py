"""Pictures of how an inversion's model fits its picks."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..tomography import Result
from ._fields import new_figure, plain

_MOST_DOTS = 20_000


def draw_fit(result: Result) -> Figure:
    table = result.residuals[result.residuals["left_out"] == ""]
    dots = table.sample(min(len(table), _MOST_DOTS), random_state=0)
    time, length = plain(result.picks.time_unit), plain(result.picks.length_unit)
    figure, ((times, by_distance, spread),) = new_figure(1, 3, (11, 3.7))
    style = {"s": 7 if len(dots) < 3000 else 2, "linewidths": 0, "alpha": 0.6}
    for label, colour, chosen in [("fitted", "#24527a", False), ("held back, then fitted", "#e8862a", True)]:
        share = dots[(dots["share"] == "held back") == chosen]
        if share.empty:
            continue
        times.scatter(share["predicted"], share["observed"], c=colour, label=label, **style)
        by_distance.scatter(share["distance"], share["residual"], c=colour, **style)

    # A wild pick would squash all the others into a line.
    low, high = table["predicted"].min(), table["predicted"].max()
    limits = low - 0.05 * (high - low) - 1e-30, high + 0.05 * (high - low) + 1e-30
    reach = 1.5 * np.percentile(np.abs(table[["residual", "start_residual"]]), 97) or 1
    times.axline((low, low), slope=1, c="k", lw=0.6)
    times.set(xlabel=f"predicted ({time})", ylabel=f"observed ({time})", xlim=limits, ylim=limits)
    times.legend(markerscale=2, fontsize=8)
    by_distance.axhline(0, c="k", lw=0.6)
    by_distance.set(xlabel=f"distance ({length})", ylabel=f"observed − predicted ({time})", ylim=(-reach, reach))
    bins = np.linspace(-reach, reach, 61)
    spread.hist(table["start_residual"], bins, color="0.75", label="start")
    spread.hist(table["residual"], bins, histtype="step", color="#24527a", lw=1.5, label="final")
    spread.set(xlabel=f"observed − predicted ({time})", ylabel="picks")
    spread.legend(fontsize=8)
    for axes in (times, spread):
        axes.locator_params(axis="x", nbins=5)
    return figure


def draw_convergence(result: Result) -> Figure:
    sizes = {name.split(": ")[1]: x for name, x in result.summary["priors"].items() if name.startswith("velocity")}
    figure, ((losses, *others),) = new_figure(1, 1 + bool(sizes), (11, 3.4))
    step = 0
    for name, values in result.losses:
        if len(values) > 1:
            losses.plot(step + np.arange(len(values)), values, ".-", label=name)
            step += len(values) - 1
    losses.set(xlabel="round", ylabel="loss, which rises as the errors fall")
    if step:
        losses.legend(fontsize=7, ncols=2)
    for priors in others:
        priors.bar([name.replace(" ", "\n") for name in sizes], 100 * np.array(list(sizes.values())), color="#24527a")
        priors.tick_params("x", labelsize=10 if len(sizes) < 9 else 6)
        priors.set(xlabel="features", ylabel="prior deviation of velocity (%)")
    return figure


def draw_trade_off(result: Result) -> Figure:
    curve = pd.DataFrame(result.summary["trade_off"]).astype(float)
    time = plain(result.picks.time_unit)
    figure, ((by_size, by_smoothing),) = new_figure(1, 2, (11, 3.4))
    by_size.plot(100 * curve["model_rms"], curve["chi_squared"], "o-", color="#24527a")
    for size, misfit, smoothing in curve[["model_rms", "chi_squared", "smoothing"]].to_numpy():
        by_size.annotate(f"× {smoothing:.2g}", (100 * size, misfit), (4, 4), textcoords="offset points", fontsize=8)
    by_size.set(xlabel="RMS change from the start (%)", ylabel="χ² per pick")
    for name, label in (("rms", "fitted"), ("held_back_rms", "held back")):
        by_smoothing.semilogx(curve["smoothing"], curve[name], "o-", label=label)
    by_smoothing.set(xlabel="smoothing, as a multiple of the one chosen", ylabel=f"RMS residual ({time})")
    by_smoothing.legend(fontsize=8)
    return figure
