"""The legacy VTK format, in which x varies fastest and binary numbers are big-endian."""

import struct

import numpy as np
import pytest

from jaxsolvers import InputError, formats

AXES = [0, 1, 3], [0, 2]
FIELDS = {"points": {"wind speed": [[1, 2], [3, 4], [5, 6]]}, "cells": {"density": [[0.1], [7]]}}
LAYOUT = (
    "# vtk DataFile Version 3.0\njaxsolvers\n{}\nDATASET RECTILINEAR_GRID\nDIMENSIONS 3 2 1\n"
    "X_COORDINATES 3 double\n{}\nY_COORDINATES 2 double\n{}\nZ_COORDINATES 1 double\n{}\n"
    "CELL_DATA 2\nFIELD FieldData 1\ndensity 1 2 double\n{}\n"
    "POINT_DATA 6\nFIELD FieldData 1\nwind%20speed 1 6 double\n{}\n"
)
NUMBERS = *AXES, [0], [0.1, 7], [1, 3, 5, 2, 4, 6]


@pytest.mark.parametrize("binary", [True, False])
def test_the_layout(tmp_path, binary):
    formats.write_vtk(AXES, tmp_path / "a.vtk", **FIELDS, binary=binary)
    as_bytes = [struct.pack(f">{len(row)}d", *row).decode("latin-1") for row in NUMBERS]
    as_text = ["\n".join(str(float(x)) for x in row) for row in NUMBERS]
    expected = LAYOUT.format("BINARY", *as_bytes) if binary else LAYOUT.format("ASCII", *as_text)
    assert (tmp_path / "a.vtk").read_bytes() == expected.encode("latin-1")


def test_a_field_of_the_wrong_shape_writes_nothing(tmp_path):
    with pytest.raises(InputError, match=r"'density' must have the shape \(2, 1\), not \(3, 2\)"):
        formats.write_vtk(AXES, tmp_path / "a.vtk", cells={"density": np.ones((3, 2))})
    assert not list(tmp_path.iterdir())
