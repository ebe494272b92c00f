"""Native code on disk."""

import jax
import pytest

from jaxsolvers._kernels import _native
from jaxsolvers._kernels._native import Processor

TEXT = "define float @handler(float %x) {\n%y = fmul float %x, %x\nret float %y\n}"
AVX512 = Processor("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx2,+avx512f")


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    """A function that gives the code for a processor, and whether that had to be compiled."""
    monkeypatch.setattr(type(jax.config), "values", jax.config.values | {"jax_compilation_cache_dir": str(tmp_path)})
    compiled, machine_code = [], _native.machine_code
    monkeypatch.setattr(_native, "machine_code", lambda *given: compiled.append(given) or machine_code(*given))

    def fetch(processor=AVX512, text=TEXT):
        compiled.clear()
        return _native._recalled_or_compiled(_native.target_name("square", text, processor), text, processor), bool(
            compiled
        )

    return fetch


def test_code_is_recalled_only_for_the_same_kernel_and_processor(fetch):
    code, was_compiled = fetch()
    assert was_compiled and fetch() == (code, False)
    assert fetch(text=TEXT.replace("fmul", "fadd"))[1]
    # A virtual machine may keep a processor's name, and hide some of its instructions.
    assert fetch(AVX512._replace(features="+avx2,-avx512f"))[1]
    assert fetch(AVX512._replace(name="znver4"))[1]
    other, was_compiled = fetch(Processor("aarch64-unknown-linux-gnu", "generic", "+neon"))
    assert was_compiled and (code[18], other[18]) == (62, 183)  # ELF's numbers for the two machines.


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-9], lambda x: x[:99] + bytes([x[99] ^ 1]) + x[100:]])
def test_a_damaged_file_is_compiled_again_and_replaced(fetch, tmp_path, damage):
    code, _ = fetch()
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [fetch(), fetch()] == [(code, True), (code, False)]


def test_a_cache_that_cannot_be_written_is_done_without(fetch, tmp_path):
    tmp_path.rmdir()
    tmp_path.write_text("not a folder")
    assert fetch() == fetch() and fetch()[1]
