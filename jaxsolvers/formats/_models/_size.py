"""The limit on a model's size."""

from ..._exceptions import InputError
from ..._memory import host_memory, require_memory
from .._text import FilePath

MOST_VALUES = 2**30
_BYTES_PER_VALUE = 16  # A float64, and one copy of it.


def check_size(path: FilePath, count: int) -> None:
    if count > MOST_VALUES:
        raise InputError(
            f"{path} holds {count:,} values and would need {count * 8e-9:,.0f} GB of memory. "
            f"Models are limited to {MOST_VALUES:,}."
        )
    require_memory(count * _BYTES_PER_VALUE, host_memory(), f"The {count:,} values of {path}")
