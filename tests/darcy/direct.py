"""Two-point flow with wells, assembled and solved by SciPy in float64, for the tests to compare with."""

import numpy as np
import scipy.sparse
import scipy.sparse.linalg


class Direct:
    """The unknowns are the cells, then the wells, then the low and the high face of axis 0."""

    def __init__(self, spacing, mobility, columns, radius):
        self.size, shape = mobility.size, mobility.shape
        self.wells = self.size + np.arange(len(columns))
        self.faces = self.size + len(columns) + np.arange(2)
        cell, self.volume = np.arange(self.size).reshape(shape), np.prod(spacing)
        links = []
        for axis, width in enumerate(spacing):
            half, at = (np.moveaxis(x, axis, 0) for x in (2 * mobility * self.volume / width**2, cell))
            links.append((at[:-1], at[1:], half[:-1] * half[1:] / np.maximum(half[:-1] + half[1:], 1e-300)))
            if axis == 0:
                links += [(at[end], face, half[end]) for end, face in zip((0, -1), self.faces)]
        index = 2 * np.pi * np.prod(spacing[2:]) / np.log(0.14 * np.hypot(*spacing[:2]) / radius)
        links += [(cell[at], well, index * mobility[at]) for at, well in zip(columns, self.wells)]
        start, end, conductance = np.hstack([np.reshape(np.broadcast_arrays(*link), (3, -1)) for link in links])
        is_open = conductance > 0
        self.conductance, count = conductance[is_open], self.faces[-1] + 1
        identity = scipy.sparse.eye_array(count, format="csr")
        self.difference = identity[start[is_open].astype(int)] - identity[end[is_open].astype(int)]
        self.matrix = (self.difference.T @ scipy.sparse.diags_array(self.conductance) @ self.difference).tocsr()
        self.regions = scipy.sparse.csgraph.connected_components(self.matrix != 0)[1]

    def reaches(self, held):
        """Whether each unknown is joined to one of these."""
        return np.isin(self.regions, self.regions[held])

    def solve(self, held, pressures, inflow):
        """All the pressures, and the net outflow from each unknown. Sealed regions are left at zero."""
        free = self.reaches(held)
        free[held] = False
        factors = scipy.sparse.linalg.splu(self.matrix[free][:, free].tocsc())
        pressure = np.zeros(len(free))
        pressure[held] = pressures
        drops = self.difference @ pressure
        # Even float64 needs refining, where the contrast is 1e8 and the cells are flat.
        for _ in range(4):
            correction = np.zeros(len(free))
            correction[free] = factors.solve((inflow - self.difference.T @ (self.conductance * drops))[free])
            pressure, drops = pressure + correction, drops + self.difference @ correction
        return pressure, self.difference.T @ (self.conductance * drops)
