"""What the other packages of jaxsolvers may use beside the public names. None of it is promised to users."""

from ._colours import THICKEST_VEIL, VEIL, is_speed, style_of
from ._fit import draw_convergence, draw_fit, draw_trade_off
from ._scene import Scene
from ._surface_waves import draw_maps
from ._tomography import at_share_of_rays, draw_hypocentres, draw_rays, has_depth, long_axis

__all__ = [
    "THICKEST_VEIL",
    "VEIL",
    "Scene",
    "at_share_of_rays",
    "draw_convergence",
    "draw_fit",
    "draw_hypocentres",
    "draw_maps",
    "draw_rays",
    "draw_trade_off",
    "has_depth",
    "is_speed",
    "long_axis",
    "style_of",
]
