"""An inversion's report: one HTML file that needs nothing else."""

import base64
import io
from typing import Any, cast

import jinja2
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import pyplot as plt
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from .. import __version__, plot
from ..formats import Picks
from ..plot.internal import (
    Scene,
    draw_convergence,
    draw_fit,
    draw_hypocentres,
    draw_maps,
    draw_rays,
    draw_trade_off,
    has_depth,
)
from ..tomography import Result
from ._viewer import viewer_data

_MAPS = {
    "velocity": "Maps by period",
    "spread": "Their spread",
    "checkerboard_true": "A checkerboard",
    "checkerboard_recovered": "What is recovered of it",
}


def report(result: Result, title: str, truth: xr.DataArray | None = None) -> str:
    """If the result's model was held fixed, it is a report of the hypocentres."""
    scene = Scene.of(result) if has_depth(result) else None
    delays = result.station_delays
    catalogue = result.catalogue
    relocation = catalogue is not None and result.summary["smoothing"] is None
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    return pages.get_template("report.html").render(
        title=title,
        version=__version__,
        summary=result.summary,
        relocation=relocation,
        viewer=scene and viewer_data(scene, relocation),
        by_resolution="resolution" in result.to_xarray(),
        overview=scene and _embedded(draw_hypocentres(result) if relocation else plot.show(result, truth=truth)),
        overview_adds=result.grid.ndim == 3 or truth is not None,
        has_body_waves=not all(name.startswith(("Rayleigh", "Love")) for name in result.summary["classes"]),
        maps={
            title: _embedded(draw_maps(result, name)) for name, title in _MAPS.items() if name in (result.maps or ())
        },
        curves=None if result.maps is None else _embedded(plot.dispersion_curves(result)),
        interfaces={
            name.replace("_", " ").capitalize(): _embedded(cast(Figure, plot.interface_map(result, field=name).figure))
            for name in map(str, scene.surfaces if scene and len(scene.dims) == 3 else ())
            if "interface" in name
        },
        rays=_embedded(draw_rays(result)),
        fit=_embedded(draw_fit(result)),
        convergence=_embedded(draw_convergence(result)),
        trade_off=_embedded(draw_trade_off(result)) if "trade_off" in result.summary else None,
        profile=None if result.layers is None else _embedded(cast(Figure, plot.profile(result).figure)),
        events=None if catalogue is None else _about_events(catalogue, result.picks),
        delays=None if delays is None else (delays.filter(like="delay_").stack() ** 2).mean() ** 0.5,
    )


def _about_events(catalogue: pd.DataFrame, picks: Picks) -> dict[str, Any]:
    """How many were relocated, and the median and the 90th percentile of what is known of each."""
    events = catalogue[catalogue["relocated"]]
    length = picks.length_unit
    time = picks.time_unit
    events = events.assign(across=np.hypot(events["shift_north"], events["shift_east"]))
    titles = {
        "across": f"Move across ({length})",
        "shift_down": f"Move in depth ({length})",
        "shift_time": f"Change of origin time ({time})",
        "major_axis": f"Longest half-axis of the 68 % ellipsoid ({length})",
        "error_down": f"Standard error of depth ({length})",
        "relative_error_down": f"The same, relative to its neighbours ({length})",
        "rms": f"RMS residual ({time})",
        "gap": "Azimuthal gap (°)",
        "arrivals": "Arrivals",
        "differences": "Differential times",
    }
    sizes = {title: events[name].abs() for name, title in titles.items() if name in events}
    rows = {title: size.quantile([0.5, 0.9]).tolist() for title, size in sizes.items() if size.max() > 0}
    return {"count": len(events), "total": len(catalogue), "rows": rows}


def _embedded(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.set_dpi(110)
    FigureCanvasAgg(figure).print_png(picture)  # `savefig` would go through the figure twice.
    plt.close(figure)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
