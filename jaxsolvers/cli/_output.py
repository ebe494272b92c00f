"""Results appear whole or not at all, and never over an earlier result unless asked."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from .._exceptions import InputError


@contextlib.contextmanager
def staged_folder(out: Path, names: Sequence[str], *, overwrite: bool) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `out` if the block ends without an error.

    Enter it before the long work, so that an unusable `out`, or one that holds any of `names`, is refused at once.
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
            for name in written:
                (stage / name).replace(out / name)
        else:
            out.parent.mkdir(parents=True, exist_ok=True)
            stage.rename(out)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
