"""The errors that the package raises on purpose."""


class InputError(ValueError):
    """An argument or a file cannot be used. The message names it and says why."""


class ConvergenceError(RuntimeError):
    """A solver could not reach an answer from input that looked valid."""
