"""The colours of a tomographic model's fields. Slow rock is red, and so is a high Vp/Vs."""

import dataclasses

import numpy as np
import xarray as xr
from matplotlib import colormaps, colors

from ._fields import centred_scale, labelled, velocity_scale

VEIL = "#d4d4d4"  # Over what is not resolved. White would pass for rock with no anomaly.
THICKEST_VEIL = 0.88

# From Ottosson's Oklab to the cube roots of the cones' responses, and from those responses to linear sRGB.
_TO_CONES = np.array(
    [[1, 0.3963377774, 0.2158037573], [1, -0.1055613458, -0.0638541728], [1, -0.0894841775, -1.2914855480]]
)
_TO_RGB = np.array(
    [
        [4.0767416621, -3.3077115913, 0.2309699292],
        [-1.2684380046, 2.6097574011, -0.3413193965],
        [-0.0041960863, -0.7034186147, 1.7076147010],
    ]
)

_NAMES = {"start_velocity": "starting velocity", "coverage": "length of ray per node"}
# The fields that are fitted, by the ending that they give to the names of their appraisals.
_FITTED = {
    "_vp_vs": "Vp/Vs",
    "_s": "S velocity",
    "_xi": "ξ",
    "_eta": "η",
    "_radial": "radial anisotropy",
    "": "velocity",
}
_APPRAISALS = {
    "resolution": "resolution of {}",
    "spread": "posterior spread of {}",
    "checkerboard_true": "checkerboard of {}, put in",
    "checkerboard_recovered": "checkerboard of {}, recovered",
    "recovery_true": "test model of {}, put in",
    "recovery_recovered": "test model of {}, recovered",
}
_NAMES |= {name + end: text.format(field) for name, text in _APPRAISALS.items() for end, field in _FITTED.items()}
_NAMES |= {f"spread{end}": f"posterior spread of ln({_FITTED[end]})" for end in ("", "_s", "_vp_vs")}
_NAMES |= {"velocity_s": "S velocity", "vp_vs": "Vp/Vs", "xi": "ξ", "eta": "η"}
_NAMES |= {"start_velocity_s": "starting S velocity", "velocity_sv": "Vsv", "velocity_sh": "Vsh"}
_NAMES |= {"radial_anisotropy": "radial anisotropy, ln(Vsh/Vsv)"}


def _even_map(name: str, stops: list[tuple[float, float, float]]) -> colors.Colormap:
    """Through Oklab's (lightness, chroma, hue), in steps that look equally large on each side of the middle."""
    lightness, chroma, hue = np.transpose(stops)
    path = np.column_stack([lightness, chroma * np.cos(np.radians(hue)), chroma * np.sin(np.radians(hue))])
    along = np.append(0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1)))
    steps = np.interp(np.linspace(0, 2, 255), range(3), along[[0, len(stops) // 2, -1]])
    lab = np.column_stack([np.interp(steps, along, x) for x in path.T])
    linear = np.clip((lab @ _TO_CONES.T) ** 3 @ _TO_RGB.T, 0, 1)
    return colors.ListedColormap(
        np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055), name
    )


_SPEEDS = _even_map(
    "speeds",
    [
        (0.4, 0.14, 27),
        (0.58, 0.15, 45),
        (0.76, 0.13, 75),
        (0.92, 0.08, 115),
        (0.76, 0.1, 185),
        (0.58, 0.11, 240),
        (0.4, 0.15, 265),
    ],
)
_ANOMALIES = _even_map(
    "anomalies", [(0.42, 0.15, 25), (0.68, 0.15, 38), (0.985, 0, 0), (0.68, 0.13, 245), (0.42, 0.15, 260)]
)


@dataclasses.dataclass(frozen=True)
class Style:
    """How a field's values are shown."""

    label: str
    cmap: colors.Colormap
    scale: colors.Normalize


def is_speed(name: str) -> bool:
    return "velocity" in name.split("_")


def style_of(model: xr.Dataset, name: str, shown: np.ndarray, visibility: np.ndarray, relative: bool = False) -> Style:
    """The scale suits those of the values `shown` that are not faded. If `relative`, they are percentages."""
    known = np.isfinite(shown)
    values = next((shown[x] for x in (known & (visibility > 0.5), known) if x.any()), np.ones(1))
    title = _NAMES.get(name, name.replace("_", " "))
    label = f"{title}: % from the level's mean" if relative else labelled(model[name], title)
    diverging = _ANOMALIES.reversed() if "vp_vs" in name else _ANOMALIES
    if relative:
        # In a layered model, the scale would otherwise blow up the rounding.
        return Style(label, diverging, colors.CenteredNorm(0, max(centred_scale(values).vmax or 0, 0.1)))
    if name.startswith("resolution"):
        return Style(label, colormaps["viridis"], colors.Normalize(0, 1))
    if name.startswith(("coverage", "spread")):
        power = 0.5 if name.startswith("coverage") else 1
        return Style(label, colormaps["magma_r"], colors.PowerNorm(power, 0, np.percentile(values, 99) or 1))
    if is_speed(name) and values.min() > 0:
        return Style(label, _SPEEDS, velocity_scale(values))
    if name == "vp_vs":
        middle = np.median(values)
        return Style(
            label, diverging, colors.CenteredNorm(middle, max(np.percentile(np.abs(values - middle), 99), 0.01))
        )
    if name.startswith(("checkerboard", "recovery")):
        # On a scale of its own, a faint recovery would look perfect.
        return Style(label, diverging, centred_scale(model.get(name.replace("recovered", "true"), model[name]).values))
    if name in ("xi", "eta", "radial_anisotropy") or values.min() < 0 < values.max():
        return Style(label, diverging, centred_scale(values))
    return Style(label, colormaps["viridis"], colors.Normalize(*np.percentile(values, [0.5, 99.5])))
