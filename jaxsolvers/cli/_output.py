"""Results appear whole or not at all, and never over an earlier result unless asked."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from .._exceptions import InputError


@contextlib.contextmanager
def staged_folder(out: Path, names: Sequence[str], *, overwrite: bool, replace_all: bool = False) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `out` if the block ends without an error.

    Enter it before the long work, so that an unusable `out`, or one that holds any of `names`, is refused at once.
    With `replace_all`, those of `names` that the block does not write are removed, since they describe another run.
    """

    def refuse_to_replace(files: Sequence[str]) -> None:
        taken = [name for name in files if (out / name).exists()]
        if taken and not overwrite:
            raise InputError(f"{out} already holds {taken[0]}. Choose another --out, or pass --overwrite.")

    refuse_to_replace(names)
    # The nearest folder that exists is on the same disk, which makes the final moves atomic.
    anchor = next(folder for folder in (out.absolute(), *out.absolute().parents) if folder.exists())
    if not anchor.is_dir():
        raise InputError(f"Cannot write to {out}: {anchor} is a file, not a folder.")
    scratch = Path(tempfile.mkdtemp(prefix=".jaxsolvers-", dir=anchor))
    try:
        stage = scratch / "result"
        stage.mkdir()
        yield stage
        if out.exists():
            written = sorted(os.listdir(stage))
            refuse_to_replace(written)
            _swap(stage, out, scratch / "earlier", {*written, *(names if replace_all else ())})
        else:
            out.parent.mkdir(parents=True, exist_ok=True)
            stage.rename(out)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def warn(message: object) -> None:
    print(f"jaxsolvers: warning: {message}", file=sys.stderr)


def _swap(stage: Path, out: Path, earlier: Path, names: set[str]) -> None:
    """Replace those files of `out` by the stage's. If that is interrupted, put back the earlier ones."""
    earlier.mkdir()
    moves = [(out / name, earlier / name) for name in sorted(names) if os.path.lexists(out / name)]
    moves += [(file, out / file.name) for file in sorted(stage.iterdir())]
    begun = []
    try:
        for old, new in moves:
            begun.append((old, new))
            old.replace(new)
    except BaseException:
        for old, new in reversed(begun):
            if os.path.lexists(new):
                new.replace(old)
        raise
