"""A model on evenly spaced nodes, for programs that take no others."""

import numpy as np
import xarray as xr

_MOST_REFINEMENT = 8  # Times an axis's number of nodes.


def even_nodes(nodes: np.ndarray) -> np.ndarray:
    """Between the same ends, at the finest spacing of these."""
    steps = np.abs(np.diff(nodes))
    if len(nodes) < 3 or np.ptp(steps) <= 1e-6 * steps.max():
        return nodes
    cells = min(round(steps.sum() / max(steps.min(), 1e-30)), _MOST_REFINEMENT * len(nodes))
    return np.linspace(nodes[0], nodes[-1], cells + 1)


def evenly_spaced(model: xr.Dataset) -> xr.Dataset:
    """Interpolated linearly, at each axis's finest spacing. `coverage` is a length per node, and keeps its sum."""
    resampled = model
    for name in model.sizes:
        nodes = model[name].to_numpy()
        even = xr.DataArray(even_nodes(nodes), dims=[name], attrs=model[name].attrs)
        if np.array_equal(even, nodes):
            continue
        if "coverage" in model:
            resampled = resampled.assign(
                coverage=resampled["coverage"] / model[name].copy(data=np.abs(np.gradient(nodes)))
            )
        resampled = resampled.interp({name: even}).assign_coords({name: even})
    if "coverage" in model:
        coverage = resampled["coverage"] * float(model["coverage"].sum()) / (float(resampled["coverage"].sum()) or 1)
        resampled = resampled.assign(coverage=coverage.assign_attrs(model["coverage"].attrs))
    return resampled
