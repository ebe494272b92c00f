"""Legacy VTK files of fields on a grid, which ParaView and VisIt open."""

from collections.abc import Mapping, Sequence
from typing import BinaryIO
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

from .._exceptions import InputError
from ._text import FilePath
from ._whole_file import whole_file

Fields = Mapping[str, ArrayLike]


def write_vtk(
    axes: Sequence[ArrayLike],
    path: FilePath,
    *,
    points: Mapping[str, ArrayLike] | None = None,
    cells: Mapping[str, ArrayLike] | None = None,
    binary: bool = True,
    overwrite: bool = False,
) -> None:
    """Write named fields, indexed `[x, y, z]`, in double precision. The file appears whole or not at all.

    Args:
        axes: The coordinates of the points along each of 1 to 3 axes.
        path: The new file.
        points: Fields with a value at every point.
        cells: Fields with a value in every cell between the points.
        binary: If false, write the numbers as text, which is larger and slower.
        overwrite: Whether to replace a file that exists.

    Raises:
        InputError: If `path` exists and `overwrite` is false, or cannot be written; or if a field's shape does not fit
            the axes.
    """
    with whole_file(path, overwrite=overwrite) as draft:
        write_rectilinear_vtk(draft, axes, points or {}, cells or {}, binary=binary)


def write_rectilinear_vtk(
    path: FilePath, axes: Sequence[ArrayLike], points: Fields, cells: Fields, *, binary: bool, title: str = "jaxsolvers"
) -> None:
    coordinates = [np.asarray(axis) for axis in axes]
    if not 1 <= len(coordinates) <= 3 or any(x.ndim != 1 or x.size == 0 for x in coordinates):
        raise InputError("axes must be 1 to 3 lists of coordinates.")
    counts = tuple(x.size for x in coordinates)
    sections = [("CELL_DATA", cells, tuple(n - 1 for n in counts)), ("POINT_DATA", points, counts)]
    for _, fields, shape in sections:
        for name, values in fields.items():
            if np.shape(values) != shape:
                raise InputError(f"The field {name!r} must have the shape {shape}, not {np.shape(values)}.")
    coordinates += [np.zeros(1)] * (3 - len(coordinates))

    with open(path, "xb") as file:
        _write_heading(file, "RECTILINEAR_GRID", [x.size for x in coordinates], binary, title)
        for letter, x in zip("XYZ", coordinates):
            _write_array(file, f"{letter}_COORDINATES {x.size} double", x, binary)
        for section, fields, shape in sections:
            _write_fields(file, section, fields, int(np.prod(shape)), binary)


def write_curved_vtk(path: FilePath, nodes: np.ndarray, fields: Fields, title: str = "jaxsolvers") -> None:
    """For a 3-D grid whose `nodes` have the shape (*fields' shape, 3)."""
    with open(path, "xb") as file:
        _write_heading(file, "STRUCTURED_GRID", nodes.shape[:3], True, title)
        _write_array(file, f"POINTS {nodes.size // 3} double", np.moveaxis(nodes, -1, 0), binary=True)
        _write_fields(file, "POINT_DATA", fields, nodes.size // 3, binary=True)


def _write_heading(file: BinaryIO, kind: str, counts: Sequence[int], binary: bool, title: str) -> None:
    title = " ".join(title.split()).encode("ascii", "replace").decode()[:255]  # The format's limit.
    file.write(f"# vtk DataFile Version 3.0\n{title}\n{'BINARY' if binary else 'ASCII'}\n".encode())
    file.write(f"DATASET {kind}\nDIMENSIONS {' '.join(map(str, counts))}\n".encode())


def _write_fields(file: BinaryIO, section: str, fields: Fields, count: int, binary: bool) -> None:
    if fields:
        file.write(f"{section} {count}\nFIELD FieldData {len(fields)}\n".encode())
    for name, values in fields.items():
        _write_array(file, f"{quote(name)} 1 {count} double", values, binary)


def _write_array(file: BinaryIO, heading: str, values: ArrayLike, binary: bool) -> None:
    file.write(f"{heading}\n".encode())
    flat = np.asarray(values).ravel(order="F").astype(">f8")
    file.write(flat.tobytes() if binary else "\n".join(map(repr, flat.tolist())).encode())
    file.write(b"\n")
