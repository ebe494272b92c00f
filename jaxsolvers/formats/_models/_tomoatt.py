"""A model as TomoATT's HDF5, and the domain that gives its nodes."""

import io
import math
import warnings
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from ..._earth import near_longitude
from ..._exceptions import InputError
from .._picks import GEOGRAPHIC
from .._text import FilePath
from .._tomoatt_volumes import write_volumes
from .._tomoatt_yaml import read_settings
from ._resample import even_nodes
from ._sample import in_kilometres, sampled
from ._size import MOST_VALUES, check_size

Domain = dict[str, list[Any]]  # By the keys of the YAML's section of that name.

_SPANS = ("min_max_dep", "min_max_lat", "min_max_lon")
_KEYS = (*_SPANS, "n_rtp")
_FEWEST_NODES = 3
_RATIOS = 0.8, 1.2  # Of the velocities at two nodes, one above the other. Beyond them, TomoATT stops.


def domain_of_yaml(path: FilePath) -> Domain:
    settings = read_settings(path)
    if (count := math.prod(settings["domain.n_rtp"])) > MOST_VALUES / 3:
        raise settings.error("domain.n_rtp", f"would need {count * 24e-9:,.0f} GB of memory.")
    return {key: list(settings[f"domain.{key}"]) for key in _KEYS}


def stored_domain(path: FilePath) -> Domain | None:
    """The one that `write_tomoatt` left among a file's attributes."""
    with h5py.File(path) as file:
        if not all(key in file.attrs for key in _KEYS):
            return None
        domain = {key: np.asarray(file.attrs[key]) for key in _KEYS}
    for key, values in domain.items():
        if values.shape != ((3,) if key == "n_rtp" else (2,)) or values.dtype.kind not in "i" + "f" * (key != "n_rtp"):
            raise InputError(f"{path}: its attribute {key} is not that of a domain. Name a YAML file with --domain.")
    return {key: values.tolist() for key, values in domain.items()}


def axes_of(domain: Domain) -> dict[str, np.ndarray]:
    spans = (domain[key] for key in _SPANS)
    return {axis: np.linspace(low, high, n) for axis, (low, high), n in zip(GEOGRAPHIC, spans, domain["n_rtp"])}


def write_tomoatt(model: xr.Dataset, path: Path, yaml: FilePath | None = None) -> None:
    """On the domain of the `yaml`, or else on even nodes over the whole model."""
    model = in_kilometres(model)
    dims = set(model["velocity"].dims)
    if dims != set(GEOGRAPHIC) and (dims != {"depth"} or yaml is None):
        raise InputError("TomoATT needs a model in depth, latitude and longitude; or one in depth alone, and --domain.")
    domain = _domain_round(model) if yaml is None else domain_of_yaml(yaml)
    check_size(yaml or "The even grid", 4 * math.prod(domain["n_rtp"]))
    axes = axes_of(domain)
    for name in dims - {"depth"}:
        low, high = model[name].to_numpy()[[0, -1]]
        wanted = near_longitude(axes[str(name)], (low + high) / 2) if name == "longitude" else axes[str(name)]
        if wanted.min() > high or wanted.max() < low:
            raise InputError(f"The domain of {yaml} lies outside the model, which spans {name} {low:g} to {high:g}.")
    points = dict(zip(axes, np.ix_(*axes.values())))
    volumes = np.zeros((3, *domain["n_rtp"]))
    for volume, name in zip(volumes, ("velocity", "xi", "eta")):
        volume[...] = sampled(model[name], points) if name in model else 0
    ratios = volumes[0, :-1] / volumes[0, 1:]
    if ratios.min() < _RATIOS[0] or ratios.max() > _RATIOS[1]:
        advice = "TomoATT will need ignore_velocity_discontinuity: true."
        warnings.warn(f"The velocity changes by over 20 % from one level to the next. {advice}", stacklevel=3)
    # HDF5 does not recover from a full disk, so it writes to memory.
    content = io.BytesIO()
    write_volumes(content, volumes, float)
    with h5py.File(content, "a") as file:
        file.attrs.update(domain)
    path.write_bytes(content.getvalue())


def _domain_round(model: xr.Dataset) -> Domain:
    axes = [even_nodes(model[name].to_numpy()) for name in GEOGRAPHIC]
    if min(map(len, axes)) < 2:
        raise InputError("TomoATT needs a volume, but the model has an axis with one node.")
    spans: Domain = {key: x[[0, -1]].astype(float).tolist() for key, x in zip(_SPANS, axes)}
    return spans | {"n_rtp": [max(len(x), _FEWEST_NODES) for x in axes]}
