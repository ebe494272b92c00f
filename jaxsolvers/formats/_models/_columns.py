"""What the axes and the fields of a model are called."""

from .._names import vocabulary

AXES = {
    "depth": "depth dep",
    "latitude": "latitude lat",
    "longitude": "longitude lon long",
    "x": "x",
    "y": "y",
    "z": "z",
}
_FIELDS = {
    "velocity": "velocity vel v vp speed pvelocity velocityp pwavevelocity pwavespeed pvel velp pwave vpvelocity alpha",
    "velocity_s": "velocitys vs svelocity swavevelocity swavespeed svel vels swave shearvelocity shearwavevelocity "
    "beta",
    "vp_vs": "vpvs vpovervs vpvsratio ratio",
}
_LAYERS = {
    "top": "top tops layertop topdepth depthtop topoflayer ztop depthtotop",
    "thickness": "thickness thick thk layerthickness dz",
}
_OTHERS = "start_velocity true_velocity coverage xi eta spread density checkerboard_true checkerboard_recovered"

VOLUME_NAMES = vocabulary(AXES, _FIELDS)
MODEL_COLUMNS = VOLUME_NAMES | vocabulary(_LAYERS, {name: name.replace("_", "") for name in _OTHERS.split()})
MODEL_COLUMNS["rho"] = "density"
FLAG = "--model-columns"
