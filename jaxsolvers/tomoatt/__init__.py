"""Running a TomoATT project: its settings, files and step rules, on top of `tomography`."""

from ._run import run

__all__ = ["run"]
