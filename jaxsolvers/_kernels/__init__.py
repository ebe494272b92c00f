"""One way to write a kernel (`_language`), and its lowerings to Mosaic GPU (`_mosaic`) and to the CPU (`_llvm`)."""

from ._language import RUN, Buffer, Lanes, Scratch, in_every_lane, loop, when
from ._launch import WARP, lanes_for, launch

__all__ = ["RUN", "WARP", "Buffer", "Lanes", "Scratch", "in_every_lane", "lanes_for", "launch", "loop", "when"]
