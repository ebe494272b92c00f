"""Catalogues and inventories that come through ObsPy."""

import numpy as np
import pytest

from jaxsolvers import InputError, formats

from .network import LIST, paths, phases

obspy = pytest.importorskip("obspy")


def catalogue(*events):
    names = 'xmlns="http://quakeml.org/xmlns/bed/1.2" xmlns:q="http://quakeml.org/xmlns/quakeml/1.2"'
    return f'<q:quakeml {names}><eventParameters publicID="smi:x/c">{"".join(events)}</eventParameters></q:quakeml>'


def event(name, kind="earthquake", status="final", stream='networkCode="XX" stationCode="ST1"', day="2024-03-05"):
    values = {"time": f"{day}T10:00:00Z", "latitude": 46, "longitude": 8, "depth": 5000}
    origin = "".join(f"<{key}><value>{value}</value></{key}>" for key, value in values.items())
    pick = f"<time><value>{day}T10:00:03Z</value></time><waveformID {stream}/><phaseHint>P</phaseHint>"
    origin = f'<origin publicID="smi:x/o">{origin}<evaluationStatus>{status}</evaluationStatus></origin>'
    return f'<event publicID="{name}"><type>{kind}</type>{origin}<pick publicID="smi:x/p">{pick}</pick></event>'


def inventory(*channels):
    place = "<Latitude>46.1</Latitude><Longitude>8</Longitude>"
    channel = '<Channel locationCode="{}" code="{}">' + place + "<Elevation>{}</Elevation><Depth>{}</Depth></Channel>"
    listed = "".join(channel.format(*values) for values in channels)
    station = f'<Station code="ST1">{place}<Elevation>200</Elevation><Site><Name>Brünig</Name></Site>{listed}</Station>'
    head = '<?xml version="1.0" encoding="ISO-8859-1"?>'
    head += '<FDSNStationXML xmlns="http://www.fdsn.org/xml/station/1" schemaVersion="1.1">'
    body = f'<Source>x</Source><Created>2024-01-01T00:00:00Z</Created><Network code="XX">{station}</Network>'
    return f"{head}{body}</FDSNStationXML>".encode("latin-1")


def test_events_are_named_as_their_agency_names_them(read):
    ids = [f"quakeml:agency.org/query?eventid=ci{k}&amp;format=quakeml" for k in (1, 2)]
    assert read(catalogue(*map(event, ids))).sources["name"].tolist() == ["ci1", "ci2"]
    assert read(catalogue(event("smi:a/1/event"), event("smi:a/2/event"))).sources["name"].is_unique


@pytest.mark.parametrize(("method", "weight"), [("LOCSAT", 0.4), ("NonLinLoc", 1)])
def test_weights_that_were_made_from_errors_are_not_read(read, method, weight):
    arrival = (
        '<arrival publicID="smi:x/a"><pickID>smi:x/p</pickID><phase>P</phase><timeWeight>0.4</timeWeight></arrival>'
    )
    text = event("smi:x/1").replace("</origin>", f"<methodID>smi:x/{method}</methodID>{arrival}</origin>")
    assert read(catalogue(text)).table["weight"].tolist() == [weight]


def test_deleted_events_and_rejected_origins(read):
    events = event("smi:x/1", "not existing"), event("smi:x/2", status="rejected"), event("smi:x/3", "not locatable")
    picks = read(catalogue(*events), LIST)
    assert picks.table["fault"].tolist() == ["event was deleted", "", ""]
    np.testing.assert_equal(picks.sources["depth"].to_numpy(), [5, np.nan, 5])


def test_an_event_that_obspy_skips_is_named(read):
    with pytest.raises(InputError, match=r"skips these events .*: smi:x/2 \(tremor swarm\)\.$"):
        read(catalogue(event("smi:x/1"), event("smi:x/2", "tremor swarm")))


def test_a_pick_is_at_its_own_sensor(read):
    stations = inventory(("10", "HNZ", 200, 0), ("00", "HHZ", -1300, 1500), ("20", "HHZ", 200, 50))
    streams = ['locationCode="10" channelCode="HNZ"', 'locationCode="00"', 'locationCode="20"', 'channelCode="HNE"', ""]
    events = [event(f"smi:x/{k}", stream=f'networkCode="XX" stationCode="ST1" {x}') for k, x in enumerate(streams)]
    picks = read(catalogue(*events), stations)
    np.testing.assert_allclose(paths(picks)[:, 3], [-0.2, 1.3, -0.15, -0.2, 1.3])
    assert "as XX.ST1.00.HHZ" in picks.notes[0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["NORDIC", "SCML" if obspy.__version__ >= "1.5" else "SC3ML"])
def test_other_formats_that_obspy_writes(save, read, tmp_path, kind):
    events = obspy.read_events(save("a.pha", phases()), "HYPODDPHA")
    for pick in (pick for event in events for pick in event.picks):
        pick.waveform_id.channel_code, pick.waveform_id.network_code, pick.evaluation_mode = "HHZ", "XX", "manual"
    events.write(str(tmp_path / "written"), kind)
    written = (tmp_path / "written").read_bytes()
    for picks in (read(written, LIST), read(phases([7, 8, 9]).replace(" 9.0 ", " 20 "), LIST, events=written)):
        np.testing.assert_allclose(
            paths(picks), paths(read(phases(), LIST)), atol=0.051
        )  # Nordic has tenths of a second.


@pytest.mark.filterwarnings("ignore")
def test_nordics_classes_of_weight(save, read, tmp_path):
    events = obspy.read_events(save("a.pha", phases([1, None, None])), "HYPODDPHA")
    events[0].origins[0].arrivals.clear()
    for grade, pick in enumerate(events[0].picks):
        pick.extra = {"nordic_pick_weight": {"value": grade, "namespace": "smi:x"}}
        pick.waveform_id.channel_code = "HHZ"
    events.write(str(tmp_path / "written"), "NORDIC")
    table = read((tmp_path / "written").read_bytes(), LIST).table
    assert (table["weight"][:4].tolist(), table["fault"][4]) == ([1, 0.75, 0.5, 0.25], "marked invalid")


def test_real_files(data, read):
    picks = formats.read_picks(data / "files/select.out")
    assert (len(picks.sources), len(picks), picks.sources["name"].is_unique) == (50, 708, True)
    assert picks.table[["time", "phase", "line"]].iloc[0].tolist() == [pytest.approx(1.54), "P", 6]

    streams = [f'networkCode="IU" stationCode="ANMO" locationCode="{x}" channelCode="BHZ"' for x in ("00", "10", "10")]
    events = [event(f"smi:x/{k}", stream=x, day=f"{2013 + k}-01-01") for k, x in enumerate(streams)]
    picks = read(catalogue(*events), (data / "files/IU_ANMO_BH.xml").read_bytes())
    np.testing.assert_allclose(paths(picks)[:, 3], [-1.671, -1.759, -1.7893])
