"""The error in the density of Sod's tube as the mesh is refined, by CloverLeaf's scheme and by the default.

python -m benchmarks.hydro_sod
"""

import jax
import numpy as np

from jaxsolvers import Grid, hydro
from tests.hydro.exact import riemann_density

jax.config.update("jax_enable_x64", True)

CELLS = 8000
grid = Grid((CELLS, 1), spacing=2 / CELLS, origin=-1 + 1 / CELLS)
x = grid.axes[0][:, None]

SCHEMES = {"CloverLeaf's": hydro.Scheme(conserve_energy=False, cloverleaf_viscosity=True), "default": hydro.Scheme()}

for name, scheme in SCHEMES.items():
    state = hydro.initial_state(grid, np.where(x < 0, 1, 0.125), np.where(x < 0, 2.5, 2.0))
    print(f"{name}\n cells  mean error")
    # The solution is self-similar: the part within 2.5 t of the middle is the usual unit tube at time 0.2.
    for time in (0.005, 0.02, 0.08, 0.32):
        state = hydro.run(state, scheme, end_time=time).state
        tube = np.abs(x) < 2.5 * time
        exact = riemann_density((1, 0, 1), (0.125, 0, 0.1), x / time)
        print(f"{tube.sum():6d}  {np.abs(state.density - exact)[tube].mean():.1e}")
