"""Compiling a kernel for this CPU with llvmlite, which needs no compiler to be installed, and calling it from XLA."""

import contextlib
import ctypes
import functools
import hashlib
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import llvmlite.binding as llvm
import numpy as np
from jax import Array

from .._backend import cpu_cores
from .._interrupt import stop_flags
from ._ffi import handler
from ._llvm import translate
from ._lowering import Traced

_loaded: dict[str, Any] = {}  # XLA cannot forget a handler, so its code must stay.
_loading = threading.Lock()


class Processor(NamedTuple):
    """What to generate code for, in LLVM's words."""

    triple: str
    name: str
    features: str

    @staticmethod
    @functools.cache
    def host() -> "Processor":
        return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())

    @property
    def vector_bytes(self) -> int:
        """Narrower registers are used in pairs, which keeps their pipelines full."""
        return 64 if "+avx512f" in self.features.split(",") else 32

    def machine(self) -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        return llvm.Target.from_triple(self.triple).create_target_machine(self.name, self.features, opt=2, jit=True)


def call(
    kernel: Traced,
    arrays: Sequence[Array],
    shapes: Sequence[tuple[int, ...]],
    *,
    numbers: Sequence[np.generic],
    programs: int,
    in_place: Sequence[int],
) -> Sequence[Array]:
    """`arrays` are the inputs, and then the outputs that are changed `in_place`. `shapes` are those of all outputs."""
    counts = np.array([programs, max(min(programs, cpu_cores()), 1)], np.int32)
    packed = np.frombuffer(counts.tobytes() + b"".join(x.tobytes().ljust(8, b"\0") for x in numbers), np.int32)
    results = [jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in zip(shapes, kernel.outputs)]
    aliases = {1 + len(kernel.inputs) + argument: result for argument, result in enumerate(in_place)}
    return jax.ffi.ffi_call(_registered(kernel), results, input_output_aliases=aliases)(packed, *arrays)


def module_text(kernel: Traced, processor: Processor) -> str:
    return translate(kernel, processor.vector_bytes) + handler(len(kernel.inputs), len(kernel.outputs))


def machine_code(text: str, processor: Processor) -> bytes:
    """An object file."""
    return processor.machine().emit_object(optimised(text, processor))


def optimised(text: str, processor: Processor) -> llvm.ModuleRef:
    machine = processor.machine()
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = processor.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module


def target_name(name: str, text: str, processor: Processor) -> str:
    """It names the code on disk and in XLA's cached programs, so neither can reach another kind of processor."""
    identity = repr((text, processor, llvm.llvm_version_info))
    return f"jaxsolvers_{name}_{hashlib.sha256(identity.encode()).hexdigest()[:32]}"


@functools.lru_cache(256)
def _registered(kernel: Traced) -> str:
    processor = Processor.host()
    text = module_text(kernel, processor)
    name = target_name(kernel.name, text, processor)
    with _loading:
        if name not in _loaded:
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), processor.machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(_recalled_or_compiled(name, text, processor)))
            engine.finalize_object()
            function = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(engine.get_function_address("handler"))
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(function), platform="cpu")
            stop_flags.append(ctypes.c_int32.from_address(engine.get_global_value_address("stop")))
            _loaded[name] = engine
    return name


def _recalled_or_compiled(name: str, text: str, processor: Processor) -> bytes:
    """Code is kept beside JAX's own compiled programs, if those are kept. A checksum guards against a damaged file."""
    folder = jax.config.values["jax_compilation_cache_dir"]
    if folder is None or not jax.config.values["jax_enable_compilation_cache"]:
        return machine_code(text, processor)
    path = Path(folder) / f"{name}-cache"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():
            return stored[32:]
    code = machine_code(text, processor)
    with contextlib.suppress(OSError):
        path.write_bytes(hashlib.sha256(code).digest() + code)
    return code
