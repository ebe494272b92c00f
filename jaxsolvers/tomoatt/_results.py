"""Which of TomoATT's files a run writes, and when."""

from pathlib import Path

import numpy as np

from ..formats.internal import (
    GEOGRAPHIC,
    MODEL_FIELDS,
    SrcRecWriter,
    add_fields,
    objective_header,
    objective_line,
    write_inversion_grids,
    write_mesh,
    write_station_corrections,
    write_volumes,
)
from ._misfit import Misfit
from ._project import FORWARD, JOINT, LAYERED, RELOCATION, TOMOGRAPHY, Printer, Project, State
from ._smoothing import Nodes
from ._times import Solved, Solver

_UPDATING = TOMOGRAPHY, JOINT, LAYERED
_EVERY_MODE = FORWARD, RELOCATION, *_UPDATING
# The names of the results, and the modes that can write each.
RESULT_PATTERNS = {
    "objective_function.txt": (RELOCATION, *_UPDATING),
    "final_model.h5": _UPDATING,
    "middle_model_step_*.h5": _UPDATING,
    "src_rec_file_forward.dat": (FORWARD,),
    "src_rec_file_step_*.dat": (TOMOGRAPHY, LAYERED),
    "src_rec_file_reloc_*.dat": (RELOCATION,),
    "src_rec_file_inv_*.dat": (JOINT,),
    "station_correction_file_step_*.dat": _UPDATING,
    "inversion_grid.txt": _UPDATING,
    "out_data_grid.h5": _EVERY_MODE,
    "out_data_sim_group_0.h5": _EVERY_MODE,
}


class Results:
    def __init__(self, solver: Solver, folder: Path, report: Printer) -> None:
        self.project: Project = solver.project
        self.paths, self.folder, self.report = solver.paths, folder, report
        self.src_rec = SrcRecWriter(self.project.picks, self.project.settings.file("source.src_rec_file"))
        self.dtype = np.float32 if self._wanted("single_precision_output") else np.float64

    def _wanted(self, key: str) -> bool:
        return self.project.settings[f"output_setting.{key}"]

    def is_due(self, key: str, step: int, total: int) -> bool:
        """The first and last steps are always written, and the others if the key says so."""
        return self._wanted(key) or step in (0, total - 1)

    def objective(self, step: int, stage: str, misfit: Misfit, residuals: np.ndarray, length: float | None) -> None:
        sums = [float((misfit.weight * residuals**2)[rows].sum()) for rows in misfit.columns]
        with open(self.folder / "objective_function.txt", "a", encoding="utf-8") as file:
            if file.tell() == 0:
                file.write(objective_header([int(rows.sum()) for rows in misfit.columns]))
            file.write(objective_line(step, stage, sums, [residuals[rows] for rows in misfit.columns], length))
        if stage != "relocation" or self.project.mode == JOINT or step % 50 == 0:
            self.report(f"{stage} {step}: objective {sums[0]:.6g}")

    def predictions(self, name: str, state: State, times: np.ndarray, *, with_observed: bool = False) -> None:
        """Times count from the new origins."""
        project, combine = self.project, self.project.survey.combine
        shifts = combine(state.origin_shifts[project.survey.arrivals[:, 1]])
        # Longitudes go back in the file's own convention.
        places = project.picks.sources[list(GEOGRAPHIC)].to_numpy() + (state.hypocentres - project.start.hypocentres)
        files = {name: combine(times + project.delays(state))} | (
            {f"{name}_obs": project.observed} if with_observed else {}
        )
        for stem, values in files.items():
            self.src_rec.write(self.folder / f"src_rec_file_{stem}.dat", values - shifts, places, state.origin_shifts)

    def before_step(self, step: int, total: int, state: State, solved: Solved) -> None:
        if self.project.mode != JOINT and self.is_due("output_in_process_data", step, total):
            self.predictions(f"step_{step:04d}", state, solved.times)
        if self.is_due("output_in_process", step, total):
            self.model_volumes(step, state)
            self.time_fields(step, solved)

    def after_step(self, done: int, total: int, state: State) -> None:
        if self._wanted("output_middle_model"):
            write_volumes(self.folder / f"middle_model_step_{done:04d}.h5", self._velocities(state), self.dtype)
        corrected = self.project.settings["model_update.use_sta_correction"]
        if corrected and self.is_due("output_in_process_data", done - 1, total):
            path = self.folder / f"station_correction_file_step_{done:04d}.dat"
            write_station_corrections(path, self.project.picks.receivers, state.corrections)

    def final_model(self, done: int, state: State) -> None:
        self.model_volumes(done, state)
        if self._wanted("output_final_model"):
            write_volumes(self.folder / "final_model.h5", self._velocities(state), self.dtype)

    def inversion_grids(self, families: list[list[Nodes]]) -> None:
        if families:
            write_inversion_grids(self.folder / "inversion_grid.txt", families)

    def wants_kernels(self, step: int, total: int) -> bool:
        return self._wanted("output_kernel") and self.is_due("output_in_process", step, total)

    def kernels(self, step: int, kernels: dict[str, np.ndarray]) -> None:
        for suffix, stack in kernels.items():
            self._add({f"model/{name}{suffix}": field for name, field in zip(("Ks", "Kxi", "Keta"), stack)}, step)

    def model_volumes(self, step: int, state: State) -> None:
        self._add({f"model/{name}": x for name, x in zip(MODEL_FIELDS, self._velocities(state))}, step)

    def time_fields(self, step: int, solved: Solved) -> None:
        if (solved.near is None and solved.far is None) or not self._wanted("output_source_field"):
            return
        picks, fields = self.project.picks, []
        if solved.near is not None:
            starts = picks.receivers if self.paths.local.from_receivers else picks.sources
            fields += list(zip(starts["name"][np.asarray(self.paths.local.starts)], np.asarray(solved.near.times)))
        if solved.far is not None:
            fields += list(zip(picks.sources["name"][np.asarray(self.paths.distant.events)], np.asarray(solved.far)))
        self._add({f"src_{name.replace('/', '_')}/time_field": field for name, field in fields}, step)

    def _add(self, fields: dict[str, np.ndarray], step: int) -> None:
        grid = self.project.grid
        if not (self.folder / "out_data_grid.h5").exists():
            write_mesh(self.folder / "out_data_grid.h5", grid, self.dtype)
        named = {f"{name}_inv_{step:04d}": np.broadcast_to(field, grid.shape) for name, field in fields.items()}
        add_fields(self.folder / "out_data_sim_group_0.h5", named, self.dtype)

    def _velocities(self, state: State) -> np.ndarray:
        return np.broadcast_to(np.stack([1 / state.model[0], *state.model[1:]]), (3, *self.project.grid.shape))
