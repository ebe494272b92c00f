"""An inversion's report: one HTML file that needs nothing else."""

import base64
import io

import jinja2
import xarray as xr
from matplotlib import pyplot as plt
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from .. import __version__, plot
from ..plot._fit import draw_convergence, draw_fit
from ..plot._tomography import draw_rays
from ..tomography import Result

_FURTHER_FIELDS = {
    "velocity_s": "S velocity",
    "vp_vs": "Vp/Vs",
    "spread": "Posterior spread",
    "checkerboard_true": "Checkerboard put in",
    "checkerboard_recovered": "Checkerboard recovered",
}


def report(result: Result, title: str, truth: xr.DataArray | None) -> str:
    present, delays = result.to_xarray(), result.station_delays
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    return pages.get_template("report.html").render(
        title=title,
        version=__version__,
        summary=result.summary,
        model=_embedded(plot.show(result, truth=truth)),
        fields={
            text: _embedded(plot.show(result, field=name)) for name, text in _FURTHER_FIELDS.items() if name in present
        },
        rays=_embedded(draw_rays(result)),
        fit=_embedded(draw_fit(result)),
        convergence=_embedded(draw_convergence(result)),
        events=None if result.catalogue is None else result.catalogue[result.catalogue["relocated"]],
        delays=None if delays is None else (delays.filter(like="delay_").stack() ** 2).mean() ** 0.5,
    )


def _embedded(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.set_dpi(110)
    FigureCanvasAgg(figure).print_png(picture)  # `savefig` would go through the figure twice.
    plt.close(figure)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
