"""NUTS beside the linearised posterior, on Zhang and Curtis's slow disc in a ring of 16 stations.

python benchmarks/sampling.py [DATA]
"""

import sys
import time
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pandas as pd
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS

from jaxsolvers import Grid, formats, tomography

folder = Path(sys.argv[1] if sys.argv[1:] else "../shared/data") / "surveys/circle_vip"
stations = pd.DataFrame(np.loadtxt(folder / "sources.txt"), columns=["x", "z"])
times, errors = np.loadtxt(folder / "ttimes.txt").T
source, receiver = np.divmod(np.arange(len(times)), len(stations))
table = pd.DataFrame({"source": source, "receiver": receiver, "time": times})[times > 0]
picks = formats.Picks(stations, stations, table, ("x", "z"), "km")
grid = Grid((25, 25), 0.4, (-4.8, -4.8))
options = {"grid": grid, "model": 2.0, "error": errors.max(), "order": 1, "station_delays": False}

# NUTS knows nothing of the allowance for sharp steps, so the comparison leaves it out.
with mock.patch("jaxsolvers.tomography._appraisal._resolution._STEP", 0):
    linear = tomography.invert(picks, spread=64, **options).to_xarray()
problem, begin = tomography.problem(picks, tune=True, **options), time.process_time()
chain = MCMC(
    NUTS(potential_fn=lambda x: -problem.log_density(x), max_tree_depth=7, target_accept_prob=0.7),
    num_warmup=200,
    num_samples=600,
    progress_bar=False,
)
chain.run(jax.random.key(0), init_params=problem.start, extra_fields=("num_steps",))
samples = np.log(jax.lax.map(problem.velocity, chain.get_samples()))
gradients = chain.get_extra_fields()["num_steps"].sum()
print(f"{gradients:,} gradients after warm-up; {time.process_time() - begin:.0f} s of CPU in all")

radius = np.hypot(*np.meshgrid(*grid.axes))
truth = np.log(np.where(radius < 2, 1, 2))
print(f"Median effective sample size: {np.median(effective_sample_size(samples[None, :, radius < 4])):.0f}")
for name, (inner, outer) in {"disc": (0, 1.6), "rim": (1.6, 2.4), "ring": (2.4, 4)}.items():
    part = (radius >= inner) & (radius < outer)
    both = {
        "linear": (np.log(linear["velocity"].data), linear["spread"].data),
        "NUTS": (samples.mean(0), samples.std(0)),
    }
    for method, (mean, spread) in both.items():
        speed, within = np.exp(mean[part].mean()), np.mean((np.abs(mean - truth) < 2 * spread)[part])
        print(f"{name:8}{method:7} {speed:.2f} km/s, spread {spread[part].mean():.3f}, {within:.0%} within two")
