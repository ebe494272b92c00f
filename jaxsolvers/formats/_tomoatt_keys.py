"""The keys of TomoATT's file of parameters, with their defaults and the values that they may take."""

import itertools
import math
from collections.abc import Callable
from typing import Any

Reader = Callable[[Any], Any]  # From a string or a list of them. Its ValueError says what was expected.


def _number(low: float = -math.inf, high: float = math.inf, *, whole: bool = False) -> Reader:
    def read(text: Any) -> float:
        try:
            value = float(text)
        except (TypeError, ValueError):
            value = math.nan
        if not (math.isfinite(value) and low <= value <= high) or (whole and not value.is_integer()):
            span = "" if math.isinf(low) else f" from {low:g}" + ("" if math.isinf(high) else f" to {high:g}")
            raise ValueError(f"a {'whole ' * whole}number{span}")
        return int(value) if whole else value

    return read


def _one_of(*allowed: int) -> Reader:
    def read(text: Any) -> int:
        if text not in map(str, allowed):
            raise ValueError(f"one of {', '.join(map(str, allowed))}")
        return int(text)

    return read


def _list(count: int | None, item: Reader, rule: str = "", holds: Callable[[Any], bool] = bool) -> Reader:
    def read(texts: Any) -> tuple[float, ...]:
        expected = f"a list of {count or 'two or more'} numbers{rule}"
        if not isinstance(texts, list) or (len(texts) != count if count else len(texts) < 2):
            raise ValueError(expected)
        try:
            values = tuple(map(item, texts))
        except ValueError as error:
            raise ValueError(f"{expected}, each {error}") from None
        if not holds(values):
            raise ValueError(expected)
        return values

    return read


def _flag(text: Any) -> bool:
    words = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
    if str(text).lower() not in words:
        raise ValueError("true or false")
    return words[text.lower()]


def _word(text: Any) -> str:
    if not isinstance(text, str) or "\0" in text:
        raise ValueError("a name")
    return text


def _rising(count: int | None) -> Reader:
    return _list(count, _number(), " in rising order", lambda x: all(a < b for a, b in itertools.pairwise(x)))


def _under(section: str, **keys: tuple[object, Reader]) -> dict[str, tuple[object, Reader]]:
    return {f"{section}.{key}": entry for key, entry in keys.items()}


_OFF, _ON = (False, _flag), (True, _flag)
_SIZE, _COUNT, _STEPS = _number(0), _number(1, whole=True), _number(0, 1e6, whole=True)
_RAMP = _list(4, _SIZE, " [x1, x2, w1, w2] with x1 <= x2", lambda x: x[0] <= x[1])


def _data_keys(section: str) -> dict[str, tuple[object, Reader]]:
    residual, azimuth, one = ((1, 3, 1, 1), _RAMP), ((15, 30, 1, 1), _RAMP), (1.0, _SIZE)
    return {
        **_under(f"{section}.abs_time", use_abs_time=_OFF, residual_weight=residual),
        **_under(f"{section}.abs_time", distance_weight=((100, 200, 1, 1), _RAMP)),
        **_under(f"{section}.cs_dif_time", use_cs_time=_OFF, residual_weight=residual, azimuthal_weight=azimuth),
        **_under(f"{section}.cr_dif_time", use_cr_time=_OFF, residual_weight=residual, azimuthal_weight=azimuth),
        **_under(f"{section}.global_weight", balance_data_weight=_OFF, abs_time_weight=one),
        **_under(f"{section}.global_weight", cs_dif_time_local_weight=one, cr_dif_time_local_weight=one),
    }


def _inversion_grid_keys(suffix: str) -> dict[str, tuple[object, Reader]]:
    trapezoid = _list(3, _number(), " [g, z1, z2] with g > 0 and z1 <= z2", lambda x: x[0] > 0 and x[1] <= x[2])
    keys: dict[str, tuple[object, Reader]] = {
        "n_inv_dep_lat_lon": (None, _list(3, _number(2, 10_000, whole=True))),
        "trapezoid": ((1, 0, 50), trapezoid),
    }
    for axis in ("dep", "lat", "lon"):
        keys |= {f"min_max_{axis}_inv": (None, _rising(2)), f"{axis}_inv": (None, _rising(None))}
    return {f"model_update.{key}{suffix}": entry for key, entry in keys.items()}


# Each key's default, or None if it has none, and its reader.
KEYS: dict[str, tuple[object, Reader]] = {
    "version": (3, _number()),
    "run_mode": (0, _one_of(0, 1, 2, 3, 4)),
    "have_tele_data": _OFF,
    "ignore_velocity_discontinuity": _OFF,
    "debug.debug_mode": _OFF,
    **{f"domain.min_max_{axis}": (None, _rising(2)) for axis in ("dep", "lat", "lon")},
    "domain.n_rtp": (None, _list(3, _number(3, whole=True))),
    **_under("source", src_rec_file=(None, _word), swap_src_rec=_OFF),
    **_under("model", init_model_path=(None, _word), model_1d_name=("PREM", _word)),
    **_under("parallel", n_sims=(1, _COUNT), ndiv_rtp=((1, 1, 1), _list(3, _COUNT)), nproc_sub=(1, _COUNT)),
    "parallel.use_gpu": _OFF,
    **_under(
        "calculation",
        convergence_tolerance=(1e-5, _number(1e-15)),
        max_iterations=(500, _number(1, 1e6, whole=True)),
        stencil_order=(1, _one_of(1, 3, 999)),
        stencil_type=(1, _one_of(0, 1)),
        sweep_type=(0, _one_of(0, 1)),
    ),
    **_under(
        "output_setting",
        output_dir=("./OUTPUT_FILES/", _word),
        output_source_field=_OFF,
        output_kernel=_OFF,
        output_final_model=_ON,
        output_middle_model=_OFF,
        output_in_process=_ON,
        output_in_process_data=_ON,
        single_precision_output=_OFF,
        verbose_output_level=(0, _STEPS),
        output_file_format=(0, _one_of(0, 1)),
    ),
    **_under(
        "model_update",
        max_iterations=(1, _STEPS),
        optim_method=(0, _one_of(0, 1, 2)),
        step_length=(0.01, _number(0, 0.99)),
        n_inversion_grid=(1, _number(1, 100, whole=True)),
        uniform_inv_grid_dep=_OFF,
        uniform_inv_grid_lat=_OFF,
        uniform_inv_grid_lon=_OFF,
        invgrid_ani=_OFF,
        update_slowness=_ON,
        update_azi_ani=_OFF,
        depth_taper=((), _list(2, _number(), " [z1, z2] with z1 <= z2", lambda x: x[0] <= x[1])),
        use_sta_correction=_OFF,
        initial_sta_correction_file=("", _word),
        step_length_sta_correction=(0.001, _SIZE),
    ),
    **_under(
        "model_update.optim_method_0",
        step_method=(1, _one_of(0, 1)),
        step_length_decay=(0.9, _SIZE),
        step_length_gradient_angle=(120, _number(0, 180)),
        step_length_change=((0.5, 1.2), _list(2, _SIZE)),
        Kdensity_coe=(0, _number()),
    ),
    **_under(
        "model_update.optim_method_1_2",
        max_sub_iterations=(20, _STEPS),
        regularization_weight=(0.5, _SIZE),
        coefs_regulalization_rtp=((1, 1, 1), _list(3, _SIZE)),
    ),
    **_under("model_update.smoothing", smooth_method=(0, _one_of(0, 1)), l_smooth_rtp=((1, 1, 1), _list(3, _SIZE))),
    **_inversion_grid_keys(""),
    **_inversion_grid_keys("_ani"),
    **_data_keys("model_update"),
    "model_update.global_weight.teleseismic_weight": (1.0, _SIZE),
    **_under(
        "relocation",
        min_Ndata=(4, _STEPS),
        step_length=(0.01, _SIZE),
        step_length_decay=(0.9, _SIZE),
        rescaling_dep_lat_lon_ortime=((10, 5, 5, 0.5), _list(4, _SIZE)),
        max_change_dep_lat_lon_ortime=((10, 5, 5, 0.5), _list(4, _SIZE)),
        max_iterations=(501, _STEPS),
        tol_gradient=(1e-3, _SIZE),
    ),
    **_data_keys("relocation"),
    "inversion_strategy.inv_mode": (1, _one_of(0, 1)),
    **_under("inversion_strategy.inv_mode_0", model_update_N_iter=(1, _STEPS), relocation_N_iter=(1, _STEPS)),
    **{f"inversion_strategy.inv_mode_{mode}.max_loop": (10, _STEPS) for mode in (0, 1)},
}
