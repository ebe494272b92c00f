"""The one way in which files are written: they appear whole or not at all, alone or as a set.

They are drafted in a scratch folder on the same disk, and then renamed. The folder's name says which process owns it,
so that a later writer can clear up after one that was killed.
"""

import contextlib
import hashlib
import os
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from .._exceptions import InputError
from ._text import FilePath

_SCRATCH = re.compile(r"\.jaxsolvers-(?:(?P<machine>[0-9a-f]{12})-(?P<process>\d{1,9})-)?[a-z0-9_]{8}")
_ABANDONED = 30 * 86400  # Seconds without a change, after which a folder whose owner cannot be asked counts as litter.
# In a scratch folder: the drafts; the files that they replace; and the drafts again, once those are all out of the way.
_DRAFTS, _EARLIER, _READY = "result", "earlier", "ready"


@contextlib.contextmanager
def whole_file(path: FilePath, *, overwrite: bool) -> Iterator[Path]:
    """Yield a draft to write, which becomes `path` if the block ends without an error.

    As with `open`, a link is followed, and a file keeps its permissions.
    """
    path, target = Path(path), Path(os.path.realpath(path))

    _refuse_to_replace(path, overwrite)
    try:
        with drafts_in(target.parent) as drafts:
            yield drafts / path.name
            _flush(drafts)
            _refuse_to_replace(path, overwrite)
            _keep_permissions(target, drafts / path.name)
            (drafts / path.name).replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


@contextlib.contextmanager
def whole_files(folder: Path, names: Sequence[str], *, overwrite: bool) -> Iterator[Path]:
    """Yield a folder for drafts with these names, which all move into `folder` if the block ends without an error."""

    def replaced() -> list[str]:
        for name in names:
            _refuse_to_replace(folder / name, overwrite)
        return [name for name in names if os.path.lexists(folder / name)]

    replaced()
    try:
        # The nearest folder that exists is on the same disk.
        with drafts_in(next(filter(os.path.lexists, (folder.absolute(), *folder.absolute().parents)))) as drafts:
            yield drafts
            publish(drafts, folder, arriving=names, leaving=replaced())
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from None


def _refuse_to_replace(path: Path, overwrite: bool) -> None:
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists already. Choose another name, or pass --overwrite (overwrite=True).")
    target = os.path.realpath(path)
    if os.path.lexists(target) and not os.path.isfile(target):  # A rename would destroy a pipe or a device.
        raise InputError(f"Cannot write {path}: it is not a plain file.")


@contextlib.contextmanager
def drafts_in(folder: Path) -> Iterator[Path]:
    """Yield an empty folder on the disk of this one. What is left in it after the block is deleted."""
    clear_litter(folder)
    scratch = Path(tempfile.mkdtemp(prefix=f".jaxsolvers-{_machine()}-{os.getpid()}-", dir=folder))
    try:
        (scratch / _DRAFTS).mkdir()
        yield scratch / _DRAFTS
    finally:
        _clear(scratch)


def publish(drafts: Path, folder: Path, *, arriving: Sequence[str], leaving: Sequence[str]) -> None:
    """Move the drafts into `folder`, and delete its files named in `leaving`, each in the order given.

    All that leave do so before any arrives, so the folder never holds files of both sets. An error undoes it all.
    """
    _flush(drafts)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        drafts.replace(folder)
        return
    for name in arriving:
        _keep_permissions(folder / name, drafts / name)
    with drafts_in(folder) as own_drafts:
        earlier, ready = own_drafts.with_name(_EARLIER), own_drafts.with_name(_READY)
        earlier.mkdir()
        moves = [(folder / name, earlier / name) for name in leaving]
        moves += [(drafts, ready), *((ready / name, folder / name) for name in arriving)]
        begun = []
        try:
            for old, new in moves:
                begun.append((old, new))
                old.replace(new)
        except BaseException:
            for old, new in reversed(begun):
                if os.path.lexists(new) and not os.path.lexists(old):
                    new.replace(old)
            raise


def clear_litter(folder: Path) -> None:
    """Clear the scratch folders that killed processes have left in this folder."""
    for scratch in folder.glob(".jaxsolvers-*"):
        with contextlib.suppress(OSError, psutil.Error):  # It is another user's, or is being cleared already.
            if _is_litter(scratch):
                _clear(scratch)


def _is_litter(scratch: Path) -> bool:
    name = _SCRATCH.fullmatch(scratch.name)
    if name is None or scratch.is_symlink() or not set(os.listdir(scratch)) <= {_DRAFTS, _EARLIER, _READY}:
        return False
    if name["machine"] == _machine():
        owner = int(name["process"])
        return not psutil.pid_exists(owner) or psutil.Process(owner).status() == psutil.STATUS_ZOMBIE
    return all(time.time() - path.lstat().st_mtime > _ABANDONED for path in (scratch, *scratch.rglob("*")))


def _clear(scratch: Path) -> None:
    """Delete a scratch folder. If `publish` was cut off in it, first finish its moves or undo them."""
    source = scratch / (_READY if (scratch / _READY).exists() else _EARLIER)
    for name in os.listdir(source) if source.is_dir() and not source.is_symlink() else ():
        if not os.path.lexists(scratch.parent / name):
            (source / name).replace(scratch.parent / name)
    # If this too is cut off, the replaced files must not be all that is left, or they would be put back.
    shutil.rmtree(scratch / _EARLIER, ignore_errors=True)
    shutil.rmtree(scratch, ignore_errors=True)


def _flush(drafts: Path) -> None:
    """Without this, a power cut could leave an empty file under the final name."""
    for draft in drafts.iterdir():
        with draft.open("rb+") as file:
            os.fsync(file.fileno())


def _keep_permissions(earlier: Path, draft: Path) -> None:
    with contextlib.suppress(OSError):  # There is no earlier file, or its disk has no permissions.
        shutil.copymode(earlier, draft)


def _machine() -> str:
    """A name for the place where this process's number means this process. Containers on one host differ in it."""
    namespace = os.path.basename(os.path.realpath("/proc/self/ns/pid"))
    return hashlib.sha256(f"{socket.gethostname()} {namespace}".encode()).hexdigest()[:12]
