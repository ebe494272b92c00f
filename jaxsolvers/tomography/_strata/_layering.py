"""Where a survey's interfaces and its water lie at the start."""

import dataclasses

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from ..._exceptions import InputError
from .._data._survey import MOHO, Survey, robust_deviation
from .._domain._defaults import kilometres_a_second
from .._frame import AnyGrid, Frame
from .._options import Options
from ._flat_layers import FlatLayers

_WATER = 1.5  # km/s
_BREADTH = 2.5  # Times its depth: the narrowest relief that an interface starts with.
_NEAR = 1.7  # A factor in depth, within which a jump in the user's model is taken for an interface's.


@dataclasses.dataclass(frozen=True, eq=False)
class Interface:
    """Maps have the grid's axes, with one node along the vertical."""

    name: str  # MOHO, or its number.
    datum: np.ndarray  # The surface, less the relief that is too narrow to show at this depth.
    depth: np.ndarray  # Below that.
    jump: np.ndarray  # Of ln(speed).


@dataclasses.dataclass(frozen=True, eq=False)
class Layering:
    interfaces: tuple[Interface, ...]  # From the top down.
    surface: np.ndarray  # A map of the depth of the ground or the seafloor, in the survey's frame.
    in_water: float | None  # Its slowness, if there is any.

    def number(self, name: str) -> int:
        return [interface.name for interface in self.interfaces].index(name)

    def variable(self, number: int) -> str:
        """What the results call an interface. The Moho, or else the shallowest, has no number."""
        names = [interface.name for interface in self.interfaces]
        return "interface" if names[number] == (MOHO if MOHO in names else names[0]) else f"interface_{names[number]}"


def interface_names(survey: Survey, options: Options) -> tuple[str, ...]:
    """Those that phases are named for, by their numbers and with the Moho last; or as many as the user asks for."""
    picked = sorted({survey.branches[number].interface for number in np.unique(survey.branch)} - {""})
    count = len(picked) if options.layers is None else options.layers - 1
    count = count if options.interface is None else np.size(options.interface)
    if count < len(picked):
        phases = ", ".join(branch.phase for branch in survey.branches if branch.interface)
        raise InputError(f"The phases {phases} need {len(picked)} interfaces, but layers or interface gives {count}.")
    spare = [name for name in "123456789" if name not in picked]
    return tuple(sorted(picked + spare[: count - len(picked)]))


def water_slowness(survey: Survey, options: Options) -> float | None:
    if options.seafloor is None:
        return None
    if options.water_speed is not None:
        return 1 / options.water_speed
    if (unit := kilometres_a_second(survey)) is None:
        raise InputError("seafloor needs the picks' units of length and time, or else water_speed.")
    return 1 / (_WATER * unit)


def interfaces_on(grid: AnyGrid, frame: Frame, surface: np.ndarray, flat: FlatLayers) -> tuple[Interface, ...]:
    scales = frame.scales(np.array([x.mean() for x in grid.axes]))
    cells = np.array([np.median(np.diff(x)) for x in grid.axes]) * scales
    interfaces = []
    for number, (name, depth, jump) in enumerate(zip(flat.names, flat.depths, flat.jumps)):
        datum, relief = gaussian_filter(surface, depth / 2 / cells, mode="nearest"), np.ones(surface.shape)
        if flat.soundings and len(flat.soundings[number]):
            relief = _broad_relief(grid, frame, flat.soundings[number], depth)
        interfaces.append(Interface(name, datum, depth * relief, np.full(surface.shape, jump)))
    return tuple(interfaces)


def _broad_relief(grid: AnyGrid, frame: Frame, soundings: np.ndarray, depth: float) -> np.ndarray:
    """A map of factors on the flat interface's depth. It follows the soundings only as far as they agree."""
    places, changes = soundings[:, :-1], np.log(soundings[:, -1] / depth)
    width, level = _BREADTH * depth, np.arange(grid.ndim) != frame.vertical
    tree = KDTree(frame.in_space(places * level))

    def local_mean(points: np.ndarray) -> np.ndarray:
        distance, nearest = tree.query(frame.in_space(points * level), np.arange(min(len(places), 300)) + 1)
        weights = (1 + (distance / width) ** 2) ** -3
        return (weights * changes[nearest]).sum(-1) / (weights.sum(-1) + 1e-4)

    smooth = local_mean(places)
    explained = max(np.var(smooth) - robust_deviation(changes - smooth) ** 2, 0) / max(np.var(smooth), 1e-12)
    return np.exp(explained * local_mean(frame.columns(grid)))


def within_model(
    interface: Interface,
    flat: FlatLayers,
    velocities: dict[str, np.ndarray],
    depth: np.ndarray,
    frame: Frame,
    is_given: bool,
) -> tuple[Interface, dict[str, np.ndarray]]:
    """The interface in the user's own model, and that model as its background.

    A jump that the model has near the interface's depth moves out of the model, so as not to count twice. The
    interface then starts there, unless its depth `is_given`. With no such jump, it makes up the picks' speed beneath.
    """

    def downwards(volume: np.ndarray) -> np.ndarray:
        return np.moveaxis(volume, frame.vertical, -1)[..., :: frame.down]

    def on_grid(volume: np.ndarray) -> np.ndarray:
        return np.moveaxis(volume[..., :: frame.down], -1, frame.vertical)

    number = flat.names.index(interface.name)
    expected, below_surface = flat.depths[number], downwards(depth)
    rises = {wave: np.diff(np.log(downwards(speed))) for wave, speed in velocities.items()}
    middles = (below_surface[..., 1:] + below_surface[..., :-1]) / 2
    is_near = (middles > expected / _NEAR) & (middles < expected * _NEAR)
    rise = next(iter(rises.values())) * is_near
    # An earlier result spreads a jump over two cells.
    in_jump = (np.abs(np.arange(rise.shape[-1]) - rise.argmax(-1, keepdims=True)) <= 1) & (rise > 0)
    jump = (rise * in_jump).sum(-1, keepdims=True)
    is_sharp = is_near.any() and np.median(jump) > max(flat.jumps[number] / 2, 5 * np.median(np.abs(rise[is_near])))
    if not is_sharp or (jump <= 0).any():
        speed = flat.profile.velocity(expected) * np.exp(flat.jumps[: number + 1].sum())
        nearest = np.abs(below_surface - expected).argmin(-1, keepdims=True)
        there = np.take_along_axis(downwards(next(iter(velocities.values()))), nearest, -1)
        return dataclasses.replace(interface, jump=on_grid(np.maximum(np.log(speed / there), 0.01))), velocities
    pad = [(0, 0)] * (rise.ndim - 1) + [(1, 0)]
    background = {
        wave: speed * on_grid(np.exp(-np.pad(np.cumsum(rises[wave] * in_jump, -1), pad)))
        for wave, speed in velocities.items()
    }
    found = on_grid((rise * in_jump * middles).sum(-1, keepdims=True) / jump)
    return dataclasses.replace(interface, depth=interface.depth if is_given else found, jump=on_grid(jump)), background
