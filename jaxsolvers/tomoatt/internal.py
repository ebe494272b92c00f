"""What the other packages of jaxsolvers may use beside the public names. None of it is promised to users."""

from ._results import RESULT_PATTERNS
from ._run import run_settings

__all__ = ["RESULT_PATTERNS", "run_settings"]
