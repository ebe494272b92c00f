"""Surface-wave tomography of real surveys, and of known Earths.

    python benchmarks/surface_waves.py CASE [DATA] [FLAGS...]

CASE is taipei, yunnan, yunnan-anisotropic, alps or britain, which time the whole command from a cold compilation cache.
DATA is the folder that holds surveys/, and any FLAGS go to the command. Or CASE is known, which inverts all the made-up
surveys of surface_earths.py, or the name of one.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

_YUNNAN = "{}/yunnan_dazimsurftomo/China_YN_Rayleigh_RS_5-40s.dat"
_BRITAIN = "{}/britain_love_vip/otimes.dat --stations {}/britain_love_vip/sources.txt"
COMMANDS = {
    "taipei": "{}/taipei_dsurftomo/surfdataTB.dat",
    "yunnan": _YUNNAN,
    "yunnan-anisotropic": f"{_YUNNAN} --anisotropy",
    "alps": "{}/alps_noise/dataset_AN_RR_joint.dat {}/alps_noise/dataset_AN_TT_joint.dat",
    "britain": f"{_BRITAIN} --wave Love --kind group --period 10 --spread 16",
}


def command(case: str, data: Path, flags: list[str]) -> None:
    surveys = data / "surveys" if (data / "surveys").is_dir() else data
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(os.environ.get("KEEP", scratch)) / case
        words = [word.format(surveys) for word in COMMANDS[case].split()]
        begin = time.perf_counter()
        call = [sys.executable, "-m", "jaxsolvers", "invert", *words, *flags, "--out", out]
        subprocess.run(call, check=True, env=os.environ | {"XDG_CACHE_HOME": scratch})
        seconds, used = time.perf_counter() - begin, resource.getrusage(resource.RUSAGE_CHILDREN)
        summary = json.loads((out / "summary.json").read_text())
    gigabytes = used.ru_maxrss * (1e-9 if sys.platform == "darwin" else 1024e-9)
    print(f"{case}: {seconds:.0f} s, {used.ru_utime + used.ru_stime:.0f} s of CPU, {gigabytes:.1f} GB at the peak")
    print("RMS, s:", *(f"{name} {summary[name]['rms']:.3f};" for name in ("start", "final", "held_back")))
    for name, fit in summary["classes"].items():
        print(f"{name}: {fit['picks']:,} times, RMS {fit['rms']:.3f} s, held back {fit['held_back']['rms']:.3f} s")


def known(names: list[str]) -> None:
    # The real surveys need neither disba nor eikonalfm.
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from benchmarks.surface_earths import EARTHS
    from jaxsolvers import formats, tomography

    print("Earth: RMS error in Vs and its mean, %; shares within one spread and two, %")
    for name in names or EARTHS:
        earth = EARTHS[name]
        rock = earth.rock if earth.is_rock_known else None
        with warnings.catch_warnings(action="ignore"):
            model = tomography.invert(formats.Picks(*earth.survey()), spread=16, rock=rock).to_xarray()
        errors, spread = earth.errors(model), earth.sampled(model, "spread")
        shares = (f"{100 * np.mean(np.abs(errors) < k * spread):.0f}" for k in (1, 2))
        print(f"{name}: {100 * np.sqrt(np.mean(errors**2)):.1f}, {100 * errors.mean():+.1f};", *shares, flush=True)


if __name__ == "__main__":
    case, *rest = sys.argv[1:] or sys.exit(__doc__)
    if case in COMMANDS:
        command(case, Path(rest[0] if rest else "../shared/data"), rest[1:])
    else:
        known([] if case == "known" else [case])
