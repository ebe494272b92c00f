"""Recover the log-permeability of a layer of SPE10 from noisy pumping tests.

Each well is pumped in turn, with the layer's edges held at zero, and the steady drawdown is read in all the others.
The fit starts from uniform rock, and stops when it explains the readings to within their noise.

    python examples/pumping_tests.py spe10_model2_perm.npz --layer 0 --picture fit.png

The data are from M. A. Christie and M. J. Blunt, SPE Reservoir Evaluation & Engineering 4 (2001), 308-317.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

from jaxsolvers import Grid, boundaries, darcy, inverse

jax.config.update("jax_enable_x64", True)

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data", help="an .npz file with kx, of shape (x, y, layer), in mD, and cell_size_m")
parser.add_argument("--layer", type=int, default=0)
parser.add_argument("--noise", type=float, default=0.05, help="the relative error of a reading")
parser.add_argument("--picture", help="where to save the true and the recovered rock")
options = parser.parse_args()

data = np.load(options.data)
truth = np.log(data["kx"][..., options.layer].astype(float))
grid = Grid(truth.shape, data["cell_size_m"][:2])
counts = 5, 10
i, j = (
    x.ravel() for x in np.meshgrid(*(((np.arange(c) + 0.5) * n / c).astype(int) for c, n in zip(counts, grid.shape)))
)
sites = np.column_stack([grid.axes[0][i], grid.axes[1][j]])
pairs = np.triu_indices(len(sites), 1)  # Swapping the pump and the gauge gives the same reading.


def log_drawdowns(log_permeability: jax.Array) -> jax.Array:
    def pump(site: jax.Array) -> jax.Array:
        well = darcy.Well(site, 0.1, rate=-1.0)
        return -darcy.steady(grid, jnp.exp(log_permeability), [boundaries.Dirichlet(0.0)] * 2, wells=[well]).pressure[
            i, j
        ]

    return jnp.log(jax.vmap(pump)(sites)[pairs])


readings = jax.jit(log_drawdowns)(truth) + options.noise * np.random.default_rng(0).normal(size=len(pairs[0]))
prior = inverse.GaussianPrior(grid, [10.0, 30.0, 100.0], deviation=2.5)


def rock(noise: tuple[jax.Array, ...]) -> jax.Array:
    return np.log(10.0) + prior.field(noise)


def loss(noise: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
    squares = ((log_drawdowns(rock(noise)) - readings) / options.noise) ** 2
    return squares.sum() / 2 + prior.penalty(noise), squares.mean()


def correlation(noise: tuple[jax.Array, ...]) -> float:
    return np.corrcoef(rock(noise).ravel(), truth.ravel())[0, 1]


def at_noise_level(fit: inverse.Fit) -> bool:
    if len(fit.losses) % 50 == 2:
        print(f"step {len(fit.losses) - 1}: mean square misfit {fit.aux:.2f}", flush=True)
    return bool(fit.aux <= 1)


fit = inverse.minimize(loss, prior.zeros(), steps=3000, has_aux=True, callback=at_noise_level)
print(
    f"{len(readings)} readings; after {len(fit.losses) - 1} steps their mean square misfit is {fit.aux:.2f} variances."
)
print(f"The correlation of the log-permeability with the truth is {correlation(fit.parameters):.2f}.")

if options.picture:
    figure = Figure(figsize=(8, 6), layout="constrained")
    for panel, field, title in zip(figure.subplots(1, 2), (truth, rock(fit.parameters)), ("truth", "recovered")):
        image = panel.pcolormesh(*grid.edges, field.T, vmin=truth.min(), vmax=truth.max())
        panel.plot(*sites.T, "w.")
        panel.set(title=title, aspect="equal", xlabel="x (m)", ylabel="y (m)")
    figure.colorbar(image, label="ln(permeability / mD)")
    figure.savefig(options.picture)
