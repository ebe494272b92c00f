"""What a compiled program moves between devices, and the largest array that it keeps on one."""

import math
import re

_SHAPE = re.compile(r"\b(?:[fsu]\d+|pred)\[([\d,]*)\]")
_COLLECTIVE = re.compile(r" = (.*?) (all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)(?:-start)?\(")


def shapes(text):
    return [tuple(int(n) for n in dims.split(",") if n) for dims in _SHAPE.findall(text)]


def messages(compiled):
    """The kind of each collective operation, and the size of the largest array that it gives a device."""
    return [(kind, max(map(math.prod, shapes(result)))) for result, kind in _COLLECTIVE.findall(compiled.as_text())]
