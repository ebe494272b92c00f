"""The weights of the rows, the objective, and each row's pull on its arrivals."""

import dataclasses
import functools

import numpy as np

from ..formats.internal import ABSOLUTE, GEOGRAPHIC, kinds
from ..tomography import weigh
from ._project import LAYERED, Project, State

TELESEISMIC = 3  # The objective's column after those of the three kinds of row.
_BLOCKS = ("abs", "abs_time"), ("cs", "cs_dif_time"), ("cr", "cr_dif_time")


class Misfit:
    """As set by one section of the YAML: model_update or relocation."""

    def __init__(self, project: Project, section: str) -> None:
        self.project = project
        settings, table = project.settings, project.picks.table
        self.kind = kinds(table)
        self.distant = project.distant[table["source"]]
        self.column = np.where(self.distant, TELESEISMIC, self.kind)
        if project.mode == LAYERED:
            self.used = self.kind == ABSOLUTE
        else:
            self.used = np.array([settings[f"{section}.{block}.use_{kind}_time"] for kind, block in _BLOCKS])[self.kind]
        if section == "relocation":
            self.used &= ~self.distant
        self.weight = self._weights(section)
        if not (self.weight * self.used).any():
            switches = "abs_time.use_abs_time, cs_dif_time.use_cs_time or cr_dif_time.use_cr_time"
            raise settings.error(section, f"gives weight to none of the rows. Check the weights, and {switches}.")
        # Per type in use, its ramp in residual and its ramp in distance or azimuth.
        self.ramps = {
            kind: tuple(
                settings[f"{section}.{_BLOCKS[kind][1]}.{name}_weight"]
                for name in ("residual", "distance" if kind == ABSOLUTE else "azimuthal")
            )
            for kind in np.unique(self.kind[self.used]).tolist()
        }

    def _weights(self, section: str) -> np.ndarray:
        settings, picks = self.project.settings, self.project.survey.picks
        balance, given = settings[f"{section}.global_weight.balance_data_weight"], picks.table["weight"].to_numpy()
        names = "abs_time", "cs_dif_time_local", "cr_dif_time_local"
        types = tuple(settings[f"{section}.global_weight.{name}_weight"] for name in names)
        local = dataclasses.replace(picks, table=picks.table.assign(weight=given * ~self.distant))
        weight = np.array(weigh(local, balance=balance, type_weights=types).table["weight"])
        if section == "model_update" and (total := given[self.distant].sum()) > 0:
            factor = settings["model_update.global_weight.teleseismic_weight"] / (total if balance else 1)
            weight[self.distant] = factor * given[self.distant]
        return weight

    def residuals(self, times: np.ndarray, state: State) -> np.ndarray:
        return self.project.survey.combine(times + self.project.delays(state)) - self.project.observed

    def objective(self, residuals: np.ndarray) -> float:
        return float((self.weight * residuals**2)[self.used].sum())

    @functools.cached_property
    def columns(self) -> list[np.ndarray]:
        """The rows behind each column of the objective's file."""
        return [self.used, *(self.column == column for column in range(4))]

    def path_weights(self, state: State) -> np.ndarray:
        """Each row's weight times its ramp in distance or azimuth, and zero if it is not used."""
        weight, picks = self.weight * self.used, self.project.survey.picks
        for kind, (_, ramp) in self.ramps.items():
            rows = self.kind == kind
            if ramp[2] == ramp[3]:
                weight[rows] *= ramp[2]
                continue
            events = picks.sources.assign(**dict(zip(GEOGRAPHIC, state.hypocentres.T)))
            moved = dataclasses.replace(picks, sources=events, table=picks.table[rows].assign(weight=weight[rows]))
            weight[rows] = weigh(moved, distance_ramp=ramp, azimuth_ramp=ramp).table["weight"]
        return weight

    def adjoint_sources(self, residuals: np.ndarray, state: State) -> np.ndarray:
        """Per arrival, the sum of weight × ramps × residual over its rows."""
        pull = self.path_weights(state) * residuals
        for kind, (ramp, _) in self.ramps.items():
            pull[self.kind == kind] *= np.interp(np.abs(residuals[self.kind == kind]), ramp[:2], ramp[2:])
        return self.to_arrivals(pull, -pull)

    def to_arrivals(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Sum what each row gives to its first arrival, and to the one that it subtracts."""
        survey = self.project.survey
        paired, count = survey.second >= 0, len(survey.arrivals)
        return np.bincount(survey.first, first, count) + np.bincount(survey.second[paired], second[paired], count)
