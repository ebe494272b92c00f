"""What the other packages of jaxsolvers may use beside the public names. None of it is promised to users."""

from ._archive import read_archive, write_archive
from ._cloverleaf import KNOWN_KINETIC_ENERGY
from ._events._ellipsoids import CHI_SQUARED_68
from ._events._ellipsoids import COLUMNS as ELLIPSOID_COLUMNS
from ._events._ellipsoids import half_axes as ellipsoid_half_axes
from ._events._ellipsoids import outlines as ellipsoid_outlines
from ._events._hypodd import station_list_for
from ._events._read import is_relocated_catalogue
from ._models._nonlinloc import files_of
from ._models._resample import evenly_spaced
from ._models._tomoatt import stored_domain
from ._names import KILOMETRES, SECONDS
from ._phases import are_residuals, are_teleseisms, reflections
from ._picks import GEOGRAPHIC, MOST_PICKS
from ._picks._picks import with_kind
from ._picks._places import read_stations
from ._spreadsheet import write_csv
from ._text import Reading, line_error, per_distinct, some, suffix_of
from ._tomoatt_text import (
    SrcRecWriter,
    objective_header,
    objective_line,
    read_station_corrections,
    write_inversion_grids,
    write_station_corrections,
)
from ._tomoatt_volumes import MODEL_FIELDS, add_fields, read_volumes, write_mesh, write_volumes
from ._tomoatt_yaml import Settings, read_settings
from ._usable import (
    ABSOLUTE,
    COMMON_RECEIVER,
    COMMON_SOURCE,
    are_surface_waves,
    awaiting_location,
    count_faults,
    faults,
    in_words,
    kinds,
    waves,
)
from ._whole_file import clear_litter, drafts_in, publish, whole_file

__all__ = [
    "ABSOLUTE",
    "CHI_SQUARED_68",
    "COMMON_RECEIVER",
    "COMMON_SOURCE",
    "ELLIPSOID_COLUMNS",
    "GEOGRAPHIC",
    "KILOMETRES",
    "KNOWN_KINETIC_ENERGY",
    "MODEL_FIELDS",
    "MOST_PICKS",
    "SECONDS",
    "Reading",
    "Settings",
    "SrcRecWriter",
    "add_fields",
    "are_residuals",
    "are_surface_waves",
    "are_teleseisms",
    "awaiting_location",
    "clear_litter",
    "count_faults",
    "drafts_in",
    "ellipsoid_half_axes",
    "ellipsoid_outlines",
    "evenly_spaced",
    "faults",
    "files_of",
    "in_words",
    "is_relocated_catalogue",
    "kinds",
    "line_error",
    "objective_header",
    "objective_line",
    "per_distinct",
    "publish",
    "read_archive",
    "read_settings",
    "read_station_corrections",
    "read_stations",
    "read_volumes",
    "reflections",
    "some",
    "station_list_for",
    "stored_domain",
    "suffix_of",
    "waves",
    "whole_file",
    "with_kind",
    "write_archive",
    "write_csv",
    "write_inversion_grids",
    "write_mesh",
    "write_station_corrections",
    "write_volumes",
]
