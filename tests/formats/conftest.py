import pytest

from jaxsolvers import formats


@pytest.fixture
def save(tmp_path):
    def save(name, text):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


@pytest.fixture
def read(save):
    """Read picks from the texts of their files."""

    def read(text, stations=None, *, events=None, differential=(), using=formats.read_picks, **options):
        lags = [save(f"lags{k}", content) for k, content in enumerate(differential)]
        lists = {"stations": stations and save("stations", stations), "events": events and save("events", events)}
        return using(save("é picks", text), differential=lags, **lists, **options)

    return read
