"""Finished stages on disk, one file each, so that a run that is killed can carry on."""

import contextlib
import dataclasses
import hashlib
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ..._exceptions import InputError
from ...formats.internal import clear_litter, read_archive, whole_file, write_archive
from .._data._survey import Survey
from .._domain._domain import Domain
from .._options import Options
from .._processes import from_leader, leads

FORMAT_VERSION = 1
# Stages made by another solver, or in another order, must not be mixed with ours. Change this when either changes.
_METHOD = "Damped Gauss-Newton rounds, tuned by the evidence, on whole cells of ground"


class Checkpoint:
    def __init__(self, folder: str | os.PathLike[str], survey: Survey, domain: Domain, options: Options) -> None:
        self.folder, self.devices = Path(folder), options.devices
        # Only what the user gave goes in: derived numbers can differ in their last digits between machines.
        given = [survey.sources, survey.receivers, survey.arrivals, survey.first, survey.second, survey.observed]
        given += [np.nan_to_num(survey.table[column].to_numpy(float)) for column in ("weight", "error")]
        given.append(np.array(survey.surface_waves, str))
        given += [survey.branch, np.array(survey.branches, str)]
        choices = _METHOD, _chosen(options), domain.grid.shape, options.model is None, survey.has_events
        digest = hashlib.sha256(repr(choices).encode())
        if options.model is not None:
            given += [np.round(np.log(start), 3) for start in domain.velocities.values()]
        if survey.terrain is not None:
            given += [np.round(domain.depth / domain.cell[1], 2), np.array(options.seafloor is None)]
        if options.grid is not None:
            given += options.grid.axes
        for array in given:
            digest.update(np.ascontiguousarray(array).tobytes())
        self.fingerprint = digest.hexdigest()
        self.recall(0)

    def recall(self, stage: int) -> list[np.ndarray] | None:
        path = self._path(stage)
        content = from_leader(path.read_bytes() if leads(self.devices) and path.exists() else b"", self.devices)
        if not content:
            return None
        stored = read_archive(io.BytesIO(content), path, FORMAT_VERSION, f"{path} is damaged. Delete it to repeat it.")
        if stored.pop("fingerprint", None) != self.fingerprint:
            raise InputError(
                f"{self.folder} holds a run with other picks or options, or from a release that fits them differently. "
                "Finish it as it was begun, or delete it to start afresh."
            )
        return list(stored.values())

    def store(self, stage: int, arrays: Sequence[Any]) -> None:
        if not leads(self.devices):
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        named = {f"arr_{k}": array for k, array in enumerate(jax.device_get(arrays))}
        with whole_file(self._path(stage), overwrite=True) as draft, draft.open("wb") as file:
            write_archive(file, FORMAT_VERSION, named | {"fingerprint": self.fingerprint})

    def _path(self, stage: int) -> Path:
        return self.folder / f"stage-{stage:02}.npz"


def stages_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("stage-[0-9][0-9].npz"))


def discard(folder: Path) -> None:
    """Delete the stages of a finished run, and their folder if it holds nothing else."""
    for stage in stages_in(folder):
        stage.unlink()
    clear_litter(folder)
    with contextlib.suppress(OSError):
        folder.rmdir()


def _chosen(options: Options) -> list[tuple[str, Any]]:
    """Those that shape the fit and are not at their defaults, so that a release with more options can carry on."""
    chosen = []
    for field in dataclasses.fields(options):
        if field.name not in ("model", "grid", "recover", "surface", "seafloor", "backend", "devices"):
            # This spells 2 as it does 2.0, and a tuple as it does a list.
            array = np.asarray(getattr(options, field.name))
            if (value := (array.astype(float) if array.dtype.kind in "iu" else array).tolist()) != field.default:
                chosen.append((field.name, value))
    return sorted(chosen)
