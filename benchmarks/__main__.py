"""Rerun every benchmark that suits this machine: python -m benchmarks [--data DIR] [--out DIR] [--list]

Each is a process of its own, with its output in a file. Those that need other people's data are passed over without it.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

ONE_CORE = [
    "peers --out {out}",
    *(f"eikonal {case}" for case in ("marching", "sphere", "further")),
    "dispersion speed",
    "formats",
    "darcy_speed cubes",
    *(f"hydro {case}" for case in ("problem 2", "problem 2 --default-scheme", "gradient --steps 21 --repeats 1")),
    "native hydro euler integrals sweep-1 sweep-16 gather add set",
]
ONE_CORE_WITH_DATA = ["darcy_speed layer whole gradient accuracy pyamg --data {data}/spe10/spe10_model2_perm.npz"]
ANYWHERE = ["recovery", "eikonal accuracy", "eikonal cores", "eikonal small", "hydro_sod"]
ANYWHERE += ["dispersion modes", "dispersion profiles", "calibration", "relocation", "surface_waves known"]
ANYWHERE += ["interfaces soil", "interfaces marine", "interfaces hill"]
WITH_DATA = [
    "eikonal marmousi {data}/field/marmousi/marmousi.npy",
    "tomoatt {data}/tomoatt",
    "sampling {data}",
    *(f"tomography {case} {{data}}" for case in ("koenigsee", "topo", "california", "amatrice", "calaveras")),
    *(f"tomography {case} {{data}}" for case in ("scp", "arrenaes", "alaska", "origins", "rounding", "checkerboard")),
    "tomography california-even {data}",
    *(f"interfaces {case} {{data}}" for case in ("rayinvr", "tasmania", "alps")),
    *(f"surface_waves {case} {{data}}" for case in ("taipei", "yunnan", "yunnan-anisotropic", "britain", "alps")),
]
GPU = [
    *(f"eikonal {case}" for case in ("gpu", "memory")),
    "sweeps 128 32 weno3 first gradient",
    "tomography million",
    "dispersion columns",
    "darcy_speed cubes anisotropy large",
    *(f"hydro {case}" for case in ("problem 1 2 3", "problem 4 5", "problem 2 4 --backend xla", "gradient")),
    *(f"indexing {case}" for case in ("copies", "split")),
    "spiral barkley fitzhugh-nagumo flower slope integrals step",
]
GPU_WITH_DATA = ["darcy_speed whole gradient effective --data {data}/spe10/spe10_model2_perm.npz"]

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--data", type=Path, default=Path(os.environ.get("JAXSOLVERS_DATA", "../shared/data")))
parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
parser.add_argument("--list", action="store_true", help="only print the commands")
options = parser.parse_args()

has_data = options.data.is_dir()
backend = subprocess.run([sys.executable, "-c", "import jax; print(jax.default_backend())"], capture_output=True)
pinned = ONE_CORE + ONE_CORE_WITH_DATA * has_data
failed = []
on_gpu = (GPU + GPU_WITH_DATA * has_data) * (b"gpu" in backend.stdout)
for number, job in enumerate(pinned + ANYWHERE + WITH_DATA * has_data + on_gpu):
    script, *words = (word.format(data=options.data, out=options.out) for word in job.split())
    command = [sys.executable, "-m", f"benchmarks.{script}", *words]
    print("python", *command[1:], flush=True)
    if not options.list:
        options.out.mkdir(parents=True, exist_ok=True)
        if job in pinned:
            command = ["env", "JAX_PLATFORMS=cpu", "taskset", "-c", str(min(os.sched_getaffinity(0))), *command]
        with open(options.out / f"{number:02}-{script}.txt", "w") as log:
            failed += [job] * bool(subprocess.run(command, stdout=log, stderr=subprocess.STDOUT).returncode)
sys.exit(f"These failed: {failed}" if failed else 0)
