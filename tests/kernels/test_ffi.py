"""The layout that the handler assumes, against the header that jaxlib ships."""

import ctypes
import re
from pathlib import Path

import jaxlib
import pytest

from jaxsolvers._kernels import _ffi

SOURCE = (Path(jaxlib.__file__).parent / "include/xla/ffi/api/c_api.h").read_text()
HEADER = re.sub(r"//.*", "", SOURCE).replace("_XLA_FFI_API_STRUCT_FIELD(", "void* (")
NUMBERS = {"size_t": ctypes.c_size_t, "int": ctypes.c_int, "int64_t": ctypes.c_int64, "uint32_t": ctypes.c_uint32}


def c_type(name):
    if "*" in name:
        return ctypes.c_void_p
    if name in NUMBERS:
        return NUMBERS[name]
    if re.search(rf"typedef enum \{{[^}}]*\}} {name};", HEADER):
        return ctypes.c_int
    if alias := re.search(rf"typedef (\w+) {name};", HEADER):
        return c_type(alias[1])
    body = re.search(rf"struct {name} \{{([^}}]*)\}}", HEADER)[1]
    members = (re.fullmatch(r"(.+) \(?(\w+)\)?", line.strip()) for line in body.split(";")[:-1])
    return type(name, (ctypes.Structure,), {"_fields_": [(member[2], c_type(member[1])) for member in members]})


@pytest.mark.parametrize("name", _ffi.OFFSETS)
def test_offsets_are_the_headers(name):
    structure = c_type(f"XLA_FFI_{name}")
    assert {field: getattr(structure, field).offset for field in _ffi.OFFSETS[name]} == _ffi.OFFSETS[name]


def test_constants_are_the_headers():
    # The type of this member has been renamed since JAX 0.10.
    base = dict(c_type("XLA_FFI_Metadata_Extension")._fields_)["extension_base"]
    assert (base.type.offset, base.type.size) == (_ffi.EXTENSION_TYPE_OFFSET, 4)
    assert int(re.search(r"XLA_FFI_Extension_Metadata = (\d+)", HEADER)[1]) == _ffi.METADATA_EXTENSION
    assert int(re.search(r"XLA_FFI_Error_Code_CANCELLED = (\d+)", HEADER)[1]) == _ffi.CANCELLED
    major, minor = (int(re.search(rf"#define XLA_FFI_API_{part} (\d+)", HEADER)[1]) for part in ("MAJOR", "MINOR"))
    assert _ffi.API_VERSION[0] == major and _ffi.API_VERSION[1] <= minor
    assert {name: ctypes.sizeof(c_type(f"XLA_FFI_{name}")) for name in _ffi.SIZES} == _ffi.SIZES
