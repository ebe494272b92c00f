"""Finished stages on disk, one file each, so that a run that is killed can carry on."""

import dataclasses
import hashlib
import io
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .._exceptions import InputError
from ._problem import Setup
from ._processes import from_leader, leads

FORMAT_VERSION = 1


class Checkpoint:
    def __init__(self, folder: str | os.PathLike[str], setup: Setup) -> None:
        self.folder, self.devices = Path(folder), setup.options.devices
        # Only what the user gave goes in: derived numbers can differ in their last digits between machines.
        survey = setup.survey
        options = dataclasses.replace(setup.options, model=None, backend="auto", devices=None)
        given = [survey.sources, survey.receivers, survey.arrivals, survey.first, survey.second, survey.observed]
        given += [setup.weights, setup.errors(0.0)]
        digest = hashlib.sha256(repr((options, setup.domain.grid.shape, setup.options.model is None)).encode())
        if setup.options.model is not None:
            given.append(np.round(np.asarray(setup.forward.model.log_slowness, float), 3))
        for array in given:
            digest.update(np.ascontiguousarray(array).tobytes())
        self.fingerprint = digest.hexdigest()
        self.recall(0)

    def recall(self, stage: int) -> list[np.ndarray] | None:
        path = self._path(stage)
        content = from_leader(path.read_bytes() if leads(self.devices) and path.exists() else b"", self.devices)
        if not content:
            return None
        try:
            with np.load(io.BytesIO(content)) as file:
                stored = dict(file)
            version, fingerprint = stored.pop("format_version"), stored.pop("fingerprint")
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            raise InputError(f"{path} is damaged. Delete it to repeat that stage.") from None
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}. Upgrade jaxsolvers to read it.")
        if fingerprint != self.fingerprint:
            raise InputError(f"{self.folder} holds a run with other picks or options. Delete it to start afresh.")
        return list(stored.values())

    def store(self, stage: int, arrays: Sequence[Any]) -> None:
        if not leads(self.devices):
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self._path(stage).with_suffix(".part")
        with draft.open("wb") as file:
            np.savez(file, *jax.device_get(arrays), format_version=FORMAT_VERSION, fingerprint=self.fingerprint)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path(stage))

    def _path(self, stage: int) -> Path:
        return self.folder / f"stage-{stage:02}.npz"
