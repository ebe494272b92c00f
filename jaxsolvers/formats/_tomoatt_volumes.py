"""TomoATT's volumes. They start at the deepest level in the files, and at the top in memory."""

import itertools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, BinaryIO

import h5py
import numpy as np
from numpy.typing import DTypeLike

from .._earth import EARTH_RADIUS, in_space
from .._exceptions import InputError
from .._memory import host_memory, require_memory
from ._text import FilePath, read_rows

if TYPE_CHECKING:
    from ..grid import SphericalGrid

MODEL_FIELDS = ("vel", "xi", "eta")


def read_volumes(path: FilePath, shape: tuple[int, ...], *, as_text: bool = False) -> np.ndarray:
    """Velocity, ξ and η, stacked, and rounded to float32 as TomoATT does."""
    with np.errstate(over="ignore"):
        model = (_read_text if as_text else _read_hdf5)(path, shape).astype(np.float32).astype(float)
    strength = np.hypot(model[1], model[2])
    rules = (
        ("vel", model[0], (model[0] > 0) & np.isfinite(model[0]), "positive and finite"),
        ("sqrt(xi² + eta²)", strength, strength < 0.5, "under 0.5"),
    )
    for name, values, good, rule in rules:
        if not good.all():
            index = tuple(np.argwhere(~good)[0].tolist())
            raise InputError(f"{path}: {name} at index {index} is {values[index]:g}, but must be {rule}.")
    return model[:, ::-1]


def _read_hdf5(path: FilePath, shape: tuple[int, ...]) -> np.ndarray:
    try:
        with h5py.File(path, "r") as file:
            for name in MODEL_FIELDS:
                field = file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None
                if not isinstance(field, h5py.Dataset) or field.dtype.kind not in "fiu":
                    raise InputError(f"{path} has no dataset of numbers named {name}. A model needs vel, xi and eta.")
                if field.external or field.is_virtual:
                    raise InputError(f"{path}: {name} is stored in another file, which is not supported.")
                if field.shape not in (shape, (math.prod(shape),)):
                    raise InputError(f"{path}: {name} has shape {field.shape}, but domain.n_rtp is {list(shape)}.")
            require_memory(2 * 8 * len(MODEL_FIELDS) * math.prod(shape), host_memory(), f"Reading {path}")
            return np.stack([file[name][...].reshape(shape) for name in MODEL_FIELDS])
    except OSError as error:
        raise InputError(f"Cannot read {path} as HDF5: {str(error).splitlines()[0]}") from None


def _read_text(path: FilePath, shape: tuple[int, ...]) -> np.ndarray:
    nodes = read_rows(path).data()
    nodes.refuse(nodes.width != 4, "with output_file_format 1, each line of the model holds eta, xi, zeta and vel.")
    if len(nodes) != math.prod(shape):
        raise InputError(f"{path} has {len(nodes):,} nodes, but domain.n_rtp makes {math.prod(shape):,}.")
    return np.reshape([nodes.numbers(index, name) for index, name in zip((3, 1, 0), MODEL_FIELDS)], (3, *shape))


def write_volumes(path: FilePath | BinaryIO, model: np.ndarray, dtype: DTypeLike) -> None:
    """Velocity, ξ and η, with the ζ of zero that PyTomoATT expects."""
    with h5py.File(path, "w") as file:
        for name, field in zip((*MODEL_FIELDS, "zeta"), (*model, np.zeros_like(model[0]))):
            file[name] = field[::-1].astype(dtype)


def add_fields(path: FilePath, fields: Mapping[str, np.ndarray], dtype: DTypeLike) -> None:
    """Add flat arrays to a file, under names of the form group/dataset."""
    with h5py.File(path, "a") as file:
        for name, field in fields.items():
            file.require_dataset(name, (field.size,), dtype)[...] = field[::-1].ravel()


def write_mesh(path: FilePath, grid: "SphericalGrid", dtype: DTypeLike) -> None:
    depth, latitude, longitude = np.meshgrid(*grid.axes, indexing="ij")
    cartesian = np.moveaxis(in_space(np.stack([depth, latitude, longitude], -1)), -1, 0)
    places = EARTH_RADIUS - depth, latitude, longitude, *cartesian
    add_fields(path, {f"Mesh/node_coords_{axis}": x for axis, x in zip("rtpxyz", places)}, dtype)
    first = np.arange(grid.size).reshape(grid.shape)[:-1, :-1, :-1].reshape(-1, 1)
    round_a_face = (0, 1, grid.shape[2] + 1, grid.shape[2])
    corners = [sum(pair) for pair in itertools.product((0, grid.shape[1] * grid.shape[2]), round_a_face)]
    hexahedron = 9  # XDMF's code for the kind of cell.
    with h5py.File(path, "a") as file:
        file["Mesh/elem_conn"] = np.insert(first + corners, 0, hexahedron, axis=1).astype(np.int32)
