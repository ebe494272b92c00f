"""Damaged copies of the files that go with picks are read, or refused with our own error."""

import os
import re

import numpy as np
import pytest

from jaxsolvers import InputError, formats
from jaxsolvers.formats._tomoatt_yaml import read_settings

from .samples import CNV, OBSERVATIONS, PHASES, QUAKES, STATIONS, damaged

NAMED = "event,station,time\n101,AAA,1.75\n102,BBB,2.5\n"
EVENTS = {
    "event.dat": "19991231 23595950 37.25 -121.5 6.5 2.0 0.1 0.2 0.05 101\n20000101 50 37.2 -121.5 7 2 0 0 0 102\n",
    "reloc": "101 37.2 -121.6 5.7 0 0 0 1 1 1 1999 12 31 23 59 59.4 3.6 1 1 1 1 0.1 0.1 1\n",
    "table": "id,time,lat,lon,depth\n101,1999-12-31 23:59:59,37.2,-121.5,6.5\n102,2000-01-01 00:00:01,37.2,-121.4,7\n",
}
LOCATIONS = 'NLLOC "a" "LOCATED"\nGEOGRAPHIC OT 2018 11 30 17 29 29.07 Lat 61.3 Long -149.9 Depth 44.9\n'
YAML = "domain:\n  min_max_dep: [0, 10]\n  n_rtp: [3, 3, 4]\nrun_mode: 1\noutput_setting: {output_kernel: true}\n"
MODELS = {
    "layers": "# top vp vp/vs\n0 5.0 2.0\n4.5 6.0 1.5\n",
    "bare": "0 5.8 3.4\n20 5.8 3.4\n20 6.5 3.8\n",
    "taup": "0 5 3 2.6\n9 6 3.5 2.7\nmantle\n9 8 4.5 3.3\n",
    "tomodd": "0.1 2 2 2\n100 101\n30 31\n0 10\n" + "5 6\n" * 4 + "1.7 1.8\n" * 4,
    "volume": "x,z,velocity\n0,0,500\n0,-1,600\n1,0,510\n1,-1,610\n",
}


def assert_read_or_refused(read, text):
    read(text)
    rng, refused = np.random.default_rng(0), 0
    for _ in range(int(os.environ.get("TRIALS", 20))):
        try:
            read(*damaged(rng, [text]))
        except InputError as error:
            refused += 1
            assert not re.search("Traceback|{}", str(error))
    assert refused > 0


@pytest.mark.parametrize("text", EVENTS.values(), ids=EVENTS)
@pytest.mark.parametrize("picks", [PHASES, NAMED], ids=["hypodd", "table"])
def test_lists_of_events(read, picks, text):
    assert_read_or_refused(lambda events: read(picks, STATIONS, events=events), text)


def test_locations_lags_and_tables_of_stations(read):
    assert_read_or_refused(lambda text: read(OBSERVATIONS, events=text), LOCATIONS)
    for lags in ("# 101 102\nAAA 1.75 1.95 1.0 P\n", "# 101 102 0.01\nBBB -0.18 0.9 S\n"):
        assert_read_or_refused(lambda text: read(PHASES, STATIONS, differential=[text]), lags)
    assert_read_or_refused(lambda text: read(NAMED, text), "sta,lat,lon,elev\nAAA,37.3,-121.6,120\nBBB,37,-121,0\n")
    assert_read_or_refused(read, CNV)
    assert_read_or_refused(read, QUAKES.replace("2020-01-13T", "13/01/2020 "))


@pytest.mark.parametrize("text", MODELS.values(), ids=MODELS)
def test_models(save, text):
    assert_read_or_refused(lambda text: formats.read_model(save("model", text)), text)


def test_yaml(save):
    def read(text):
        settings = read_settings(save("a.yaml", text))
        return [settings[key] for key in ("domain.min_max_dep", "domain.n_rtp", "run_mode")]

    assert_read_or_refused(read, YAML)
