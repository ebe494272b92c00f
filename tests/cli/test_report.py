"""The report, as a browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from jaxsolvers.cli._report import report
from jaxsolvers.cli._viewer import viewer_data
from jaxsolvers.plot._scene import Scene

from ..plot import made_up

MARKUP = "</script><img src=x onerror=hit=1>"
# It works the controls as a reader would, and leaves what it sees in the page.
READER = """<script>
const get = (id) => document.getElementById(id), seen = {};
const set = (id, change) => Object.assign(get(id), change).dispatchEvent(new Event("input", {bubbles: true}));
const pixel = (id, u, v) => [80 + u * (get(id).clientWidth - 96), 20 + v * (get(id).clientHeight - 62)];
const colour = (...place) => [...get(place[0]).getContext("2d").getImageData(...pixel(...place), 1, 1).data];
function point(id, u, v, kind = "pointermove") {
  const [x, y] = pixel(id, u, v), box = get(id).getBoundingClientRect();
  get(id).dispatchEvent(new PointerEvent(kind, {clientX: box.left + x, clientY: box.top + y, bubbles: true}));
  return get("readout").textContent;
}
function changes(canvas, id, change) {
  const before = get(canvas).toDataURL();
  set(id, change);
  return get(canvas).toDataURL() !== before;
}
const choose = (label) => set("field", {selectedIndex: [...get("field").options].findIndex((x) => x.text === label)});
try { STEPS } catch (error) { errors.push(String(error)); }
Object.assign(seen, {errors, hit: window.hit ?? 0, text: document.body.innerText});
seen.pictures = [...document.images].map((x) => x.src.slice(0, 14));
document.body.replaceChildren(Object.assign(document.createElement("pre"), {textContent: JSON.stringify(seen)}));
</script>"""


@pytest.fixture
def browse(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")

    def browse(page, steps):
        listener = "<head><script>const errors = []; onerror = (message) => errors.push(message);</script>"
        page = page.replace("<head>", listener, 1) + READER.replace("STEPS", steps)
        (tmp_path / "report.html").write_text(page, encoding="utf-8")
        flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
        flags += " --disable-component-update --disable-sync --window-size=900,900 --dump-dom"
        flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
        words = chromium, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "report.html").as_uri()
        shown = subprocess.run(words, capture_output=True, encoding="utf-8", timeout=300, check=True).stdout
        seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", shown, re.DOTALL)[1]))
        assert (seen["errors"], seen["hit"], set(seen["pictures"])) == ([], 0, {"data:image/png"})
        return seen

    return browse


def value(readout):
    return float(re.search(r" = (\S+)", readout)[1])


def test_a_reader_steps_through_depths_sections_and_fields(browse):
    """The model spans 80 km each way, and depths from -1 to 20 km."""
    result = made_up.result(name=MARKUP, note=MARKUP)
    steps = """
        set("level", {value: 7});
        seen.level = get("level-text").textContent;
        seen.slow = colour("map", 50 / 80, 46 / 80);
        seen.faded = colour("map", 0.02, 0.98);
        seen.station = point("map", 0.5, 25 / 80);
        choose("Vp/Vs");
        seen.ratio = [point("map", 50 / 80, 45 / 80), colour("map", 50 / 80, 46 / 80)];
        choose("velocity (km/s)");
        seen.speeds = [0, 13].map((level) => (set("level", {value: level}), point("map", 0.3, 0.3)));
        seen.event = point("section", 30 / 80, 4 / 21);
        seen.errors_drawn = changes("section", "errors", {checked: false});
        set("events", {value: "before"});
        seen.before = point("section", 28 / 80, 3 / 21);
        point("map", 50 / 80, 0, "pointerdown"); point("map", 50 / 80, 1); point("map", 50 / 80, 1, "pointerup");
        seen.dragged = [get("azimuth-text").textContent, point("section", 45 / 80, 9 / 21)];
        set("azimuth", {value: 0}); set("position", {value: 13});
        seen.stepped = point("section", 35 / 80, 9 / 21);
    """
    seen = browse(report(result, MARKUP), steps)
    assert seen["level"] == "depth 8.39 km"
    for red, _, blue, _ in (seen["slow"], seen["ratio"][1]):
        assert red > 2 * blue
    assert np.ptp(seen["faded"][:3]) < 12 and 200 < seen["faded"][0] < 225
    assert value(seen["ratio"][0]) == pytest.approx(1.85, abs=0.011) and [*map(value, seen["speeds"])] == [4.9, 7]
    assert "event 101, depth 3 km, moved 2.3 km, longest half-axis 0.9 km" in seen["event"]
    assert "event 101," in seen["before"] and seen["errors_drawn"] and seen["dragged"][0] == "180°"
    blob = float(result.to_xarray()["velocity"].interp(made_up.places(made_up.GEOGRAPHIC, **made_up.BLOB)))
    assert [value(seen["dragged"][1]), value(seen["stepped"])] == pytest.approx([blob] * 2, abs=0.015)
    assert seen["station"].endswith(f"station {MARKUP}1") and seen["text"].count(MARKUP) == 3


def test_a_relocation_on_a_line_starts_with_its_hypocentres(browse):
    page = report(made_up.result(("x", "z"), relocation=True), "line")
    steps = """
        seen.start = [get("frame").value, get("map").offsetParent, changes("section", "events", {value: "moves"})];
        set("frame", {value: "model"});
        seen.event = point("section", 30 / 80, 4 / 21);
    """
    seen = browse(page, steps)
    assert seen["start"] == ["events", None, True] and "event 101, height -3 km" in seen["event"]
    assert re.findall("<h2>(.*)</h2>", page)[0] == "Hypocentres" and "20 of 21 events were relocated" in seen["text"]
    assert "Azimuthal gap (°)\t95\t95" in seen["text"] and not re.search("(?i)held.back|inverted", seen["text"])


def test_a_large_result_is_thinned_to_fit():
    """The pictures take the rest of 10 MB."""
    model = made_up.model(shape=(60, 100, 100))
    scene = Scene.of(model, made_up.catalogue(count=50_000))
    data = viewer_data(scene, relocation=False)
    assert len(json.dumps(data)) < 8e6 and data["thinned"] and len(data["events"]["names"]) == 30_000
    assert np.add(data["axes"][2], data["origin"][2])[[0, -1]] == pytest.approx(model["longitude"].values[[0, -1]])
