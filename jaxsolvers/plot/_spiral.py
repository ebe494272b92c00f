"""Spiral waves with the paths of their tips, still and moving."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Circle
from matplotlib.transforms import Affine2D

from .._arguments import one_of, refuse_batch
from .._exceptions import InputError
from ..grid import Grid
from ..spiral import Frozen, Result

_PATH: dict[str, Any] = {"color": "cyan", "linewidth": 1}
_TIP: dict[str, Any] = {"color": "white", "markeredgecolor": "black", "marker": "o", "markersize": 5, "linestyle": ""}

_Painter = Callable[[np.ndarray, int], None]  # Shows a field, and the tips up to the output of that number.


def draw(result: Result | Frozen, *, field: str = "u") -> Figure:
    """The last `"u"` or `"v"` with the tips' paths, or a run's `"apd"` or `"alternans"`."""
    refuse_batch("plot.show", result.state.ndim != 3)
    fields = dict(zip("uv", result.state))
    if isinstance(result, Result) and result.apd is not None and result.alternans is not None:
        fields |= {"apd": result.apd, "alternans": result.alternans}
    values = np.asarray(fields[one_of("field", field, fields)])
    figure, paint = _scene(result, field, values)
    paint(values, len(result.times) - 1)
    return figure


def animate(result: Result | Frozen, *, field: str = "u", fps: float = 20) -> FuncAnimation:
    if not isinstance(result, Result | Frozen) or result.snapshots is None:
        raise InputError("plot.animate needs the result of spiral.run or spiral.freeze with snapshots=True.")
    refuse_batch("plot.animate", result.state.ndim != 3)
    one_of("field", field, ("u", "v"))
    if not fps > 0:
        raise InputError(f"fps must be positive, not {fps}.")
    frames = np.asarray(result.snapshots)[:, "uv".index(field)]
    figure, paint = _scene(result, field, frames)

    def show_frame(number: int) -> list[Artist]:
        paint(frames[number], number)
        return []

    # Laying out every frame afresh would be slow, and make the panels jitter.
    show_frame(0)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    return FuncAnimation(figure, show_frame, len(frames), interval=1000 / fps)


def _scene(result: Result | Frozen, name: str, values: np.ndarray) -> tuple[Figure, _Painter]:
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if known.size else (0, 1)
    style = {"cmap": "inferno", "norm": Normalize(low, high)}
    if name == "alternans":
        style = {"cmap": "RdBu_r", "norm": CenteredNorm(0, max(-low, high) or 1)}
    panels = 2 if isinstance(result, Frozen) else 1
    aspect = float(np.clip(np.ptp(result.grid.axes[1]) / np.ptp(result.grid.axes[0]), 0.3, 1.5))
    figure = plt.figure(figsize=(1.2 + 4.8 * panels, 1.1 + 4.3 * aspect), layout="compressed")
    axes = figure.subplots(1, panels, squeeze=False)[0]
    images = [_blank_image(panel, result.grid, style) for panel in axes]
    figure.colorbar(images[-1], ax=axes, label=name)
    title = figure.suptitle("")
    if isinstance(result, Frozen):
        paint_panels = _two_frames(result, *axes, *images)
    else:
        paint_panels = _one_frame(result, axes[0], images[0])

    def paint(field: np.ndarray, number: int) -> None:
        title.set_text(f"t = {np.asarray(result.times)[number]:.4g}")
        paint_panels(field, number)

    return figure, paint


def _blank_image(axes: Axes, grid: Grid, style: dict[str, Any]) -> AxesImage:
    x, y = grid.edges
    axes.set(xlabel="x", ylabel="y", facecolor="0.6")
    return axes.imshow(np.zeros(grid.shape).T, origin="lower", extent=(x[0], x[-1], y[0], y[-1]), **style)


def _one_frame(result: Result, axes: Axes, image: AxesImage) -> _Painter:
    times = np.asarray(result.times)
    paths = [] if result.tips is None else result.tip_paths()
    lines = [axes.plot([], [], **_PATH)[0] for _ in paths]
    (dots,) = axes.plot([], [], **_TIP)

    def paint(field: np.ndarray, number: int) -> None:
        image.set_data((field if result.tissue is None else np.where(result.tissue, field, np.nan)).T)
        for line, path in zip(lines, paths):
            line.set_data(*path[path[:, 0] <= times[number], 1:].T)
        if result.tips is not None:
            dots.set_data(*np.asarray(result.tips.position)[number].T)

    return paint


def _two_frames(result: Frozen, laboratory: Axes, frozen: Axes, moving: AxesImage, still: AxesImage) -> _Painter:
    middle = [axis.mean() for axis in result.grid.axes]
    angles, shifts = np.asarray(result.angle), np.asarray(result.shift)
    tracks = []
    for axes, title, points in ((laboratory, "laboratory frame", result.path), (frozen, "frozen frame", result.tip)):
        axes.set_title(title)
        tracks.append((np.asarray(points), axes.plot([], [], **_PATH)[0], axes.plot([], [], **_TIP)[0]))
    x, y = np.asarray(result.centre)
    frozen.add_patch(Circle((x, y), float(result.radius), fill=False, color="limegreen", linestyle="--"))

    def paint(field: np.ndarray, number: int) -> None:
        pose = Affine2D().rotate_around(middle[0], middle[1], angles[number]).translate(*shifts[number])
        moving.set_transform(pose + laboratory.transData)
        for image, (points, line, dot) in zip((moving, still), tracks):
            image.set_data(field.T)
            line.set_data(*points[: number + 1].T)
            dot.set_data(*points[number, :, None])

    return paint
