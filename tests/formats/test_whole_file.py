import os
import stat

import pytest

from jaxsolvers import InputError
from jaxsolvers.formats._whole_file import drafts_in, publish, whole_file

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and permissions")


def write(path, text):
    with whole_file(path, overwrite=True) as draft:
        draft.write_text(text)


@needs_posix
def test_a_link_is_followed_and_permissions_are_kept(tmp_path):
    (tmp_path / "store").mkdir()
    link, target = tmp_path / "link.csv", tmp_path / "store/model"
    link.symlink_to("store/model")
    write(link, "first")
    target.chmod(0o604)
    write(link, "second")
    assert link.is_symlink() and target.read_text() == "second" and stat.S_IMODE(target.stat().st_mode) == 0o604

    with drafts_in(tmp_path) as drafts:
        (drafts / "model").write_text("third")
        publish(drafts, target.parent, arriving=["model"], leaving=["model"])
    assert target.read_text() == "third" and stat.S_IMODE(target.stat().st_mode) == 0o604
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["link.csv", "model", "store"]


@needs_posix
def test_only_a_plain_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    (tmp_path / "loop").symlink_to("loop")
    for name in ("pipe", "link", "loop"):
        with pytest.raises(InputError, match="not a plain file"):
            write(tmp_path / name, "text")
    assert (tmp_path / "pipe").is_fifo()


def test_an_error_with_no_number_keeps_its_words(tmp_path):
    with (
        pytest.raises(InputError, match=r"Cannot write .*: short write\.$"),
        whole_file(tmp_path / "a", overwrite=False),
    ):
        raise OSError("short write")
