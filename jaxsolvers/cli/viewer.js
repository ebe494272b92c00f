// Draws maps and sections from the data of _viewer.py. A point is [vertical, north, east], less data.origin.
"use strict";
(() => {
  const element = (id) => document.getElementById(id);
  const data = JSON.parse(element("data").textContent);
  const AIR = 255, EARTH_RADIUS = 6371, MARGIN = { left: 80, right: 16, top: 20, bottom: 42 };
  const { axes, geographic, unit, origin } = data;
  const isVolume = axes[1].length > 1, down = geographic ? 1 : -1;

  // ---- The data

  const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  function rows(text, width) {
    if (text === null) return null;
    const numbers = new Float32Array(bytes(text).buffer);
    return Array.from({ length: numbers.length / width }, (_, k) => numbers.subarray(k * width, (k + 1) * width));
  }
  const events = { ...data.events, after: rows(data.events.after, 3), before: rows(data.events.before, 3), halfAxes: rows(data.events.halfAxes, 9) };
  const stations = rows(data.stations.places, 3);
  const boundaries = data.boundaries.map((text) => new Float32Array(bytes(text).buffer));
  const levelSize = axes[1].length * axes[2].length;

  function once(make) {
    const made = new Map();
    return (key) => (made.has(key) ? made : made.set(key, make(key))).get(key);
  }
  const valuesOf = once((field) => {
    const { codes, low, step } = data.values[field.name];
    return Float32Array.from(bytes(codes), (code, k) => {
      const level = Math.floor(k / levelSize), value = code === AIR ? NaN : low[level] + step[level] * code;
      return field.means ? 100 * (value / field.means[level] - 1) : value;
    });
  });
  const visibilityOf = once((name) => (name === null ? null : bytes(data.visibility[name])));
  const coloursOf = once((field) => bytes(field.colours));

  // The place of x among rising nodes, as an index with a fraction. It stops at their ends.
  function indexAmong(nodes, x) {
    let low = 0, high = nodes.length - 1;
    if (x <= nodes[low]) return low;
    if (x >= nodes[high]) return high;
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (nodes[middle] <= x) low = middle; else high = middle;
    }
    return low + (x - nodes[low]) / (nodes[high] - nodes[low]);
  }

  // Linear between the nodes that are not air. It is NaN in the air and beyond the model.
  function sample(values, point) {
    for (let axis = 0; axis < 3; axis++) {
      if (point[axis] < axes[axis][0] || point[axis] > axes[axis].at(-1)) return NaN;
    }
    const u = indexAmong(axes[0], point[0]), v = indexAmong(axes[1], point[1]), w = indexAmong(axes[2], point[2]);
    let total = 0, share = 0;
    for (let i = Math.floor(u); i <= Math.ceil(u); i++) {
      for (let j = Math.floor(v); j <= Math.ceil(v); j++) {
        for (let k = Math.floor(w); k <= Math.ceil(w); k++) {
          const value = values[i * levelSize + j * axes[2].length + k];
          const weight = (1 - Math.abs(u - i)) * (1 - Math.abs(v - j)) * (1 - Math.abs(w - k));
          if (!Number.isNaN(value)) { total += weight * value; share += weight; }
        }
      }
    }
    return share >= 0.5 ? total / share : NaN;
  }

  // ---- What is in view

  // The length of a unit step north and east.
  function scalesAt(north) {
    const degree = (EARTH_RADIUS * Math.PI) / 180;
    return geographic ? [degree, degree * Math.cos(((north + origin[1]) * Math.PI) / 180)] : [1, 1];
  }

  function boxRound(points) {
    const box = axes.map(() => [Infinity, -Infinity]);
    for (const point of points) {
      box.forEach((span, axis) => { span[0] = Math.min(span[0], point[axis]); span[1] = Math.max(span[1], point[axis]); });
    }
    const scales = [1, ...scalesAt(box[1][0])];
    const size = Math.max(...box.map(([low, high], axis) => (high - low) * scales[axis]));
    if (!(size > 0)) return frameOf("model");
    return box.map(([low, high], axis) => {
      const side = 1.1 * Math.max(high - low, ((axis ? 0.4 : 0.05) * size) / scales[axis]), margin = (side - (high - low)) / 2;
      return [low - margin, high + margin];
    });
  }

  function* resolvedNodes() {
    const visibility = visibilityOf(data.fields[0].fadedBy) ?? [];
    for (let k = 0; k < visibility.length; k++) {
      if (visibility[k] > 127) yield [axes[0][Math.floor(k / levelSize)], axes[1][Math.floor((k % levelSize) / axes[2].length)], axes[2][k % axes[2].length]];
    }
  }

  const frameOf = once((name) => {
    if (name === "model") return axes.map((nodes) => [nodes[0], nodes.at(-1)]);
    return boxRound(name === "events" ? [...events.after, ...(events.before ?? [])] : resolvedNodes());
  });
  const frame = () => frameOf(element("frame").value);
  const field = () => data.fields[element("field").selectedIndex];
  // The slider runs downwards, whichever way the vertical axis does.
  const levelIndex = (step = element("level").valueAsNumber) => (geographic ? step : axes[0].length - 1 - step);

  let drawnLine = null; // One that the reader has dragged on the map. It overrides the sliders.

  // The section's ends, each as [north, east].
  function line() {
    const [, north, east] = frame();
    if (!isVolume) return [[0, east[0]], [0, east[1]]];
    if (drawnLine) return drawnLine;
    const middle = [north, east].map(([low, high]) => (low + high) / 2), scales = scalesAt(middle[0]);
    const half = [north, east].map(([low, high], k) => ((high - low) / 2) * scales[k]);
    const angle = (element("azimuth").valueAsNumber * Math.PI) / 180;
    const heading = [Math.cos(angle), Math.sin(angle)], right = [-heading[1], heading[0]];
    const breadth = Math.abs(right[0]) * half[0] + Math.abs(right[1]) * half[1];
    const foot = right.map((x) => (x * breadth * element("position").valueAsNumber) / 52);
    const exits = [-1, 1].map((way) => way * Math.min(...heading.map((x, k) => (half[k] - way * Math.sign(x) * foot[k]) / Math.abs(x))));
    return exits.map((along) => middle.map((x, k) => x + (foot[k] + along * heading[k]) / scales[k]));
  }

  // A plane has an axis across the page and one up it. It places points on them, and finds the point at a place.
  function mapPlane() {
    const [, north, east] = frame(), index = levelIndex(), level = axes[0][index];
    const above = (level + (axes[0][index - 1] ?? -Infinity)) / 2, below = (level + (axes[0][index + 1] ?? Infinity)) / 2;
    const scales = scalesAt((north[0] + north[1]) / 2), all = element("all-levels").checked;
    return {
      spans: [east, north], lengths: [scales[1], scales[0]], offsets: [origin[2], origin[1]], tallest: 560, toScale: true,
      titles: geographic ? ["longitude (°)", "latitude (°)"] : [`x (${unit})`, `y (${unit})`],
      place: (point) => [point[2], point[1]],
      pointAt: (x, y) => [level, y, x],
      holds: (point) => all || (point[0] >= above && point[0] < below),
      holdsStation: () => true,
      project: (n, e) => [e / scales[1], n / scales[0]],
    };
  }

  function sectionPlane() {
    const [start, end] = line(), scales = scalesAt((start[0] + end[0]) / 2), vertical = frame()[0];
    const run = start.map((x, k) => (end[k] - x) * scales[k]), length = Math.hypot(...run), [n, e] = run.map((x) => x / length);
    const reach = isVolume ? (length * element("reach").valueAsNumber) / 100 : Infinity;
    const offset = (point) => start.map((x, k) => (point[k + 1] - x) * scales[k]);
    const along = (point) => offset(point)[0] * n + offset(point)[1] * e;
    const holds = (point) => Math.abs(offset(point)[1] * n - offset(point)[0] * e) <= reach;
    return {
      spans: [[0, length], geographic ? [vertical[1], vertical[0]] : vertical], lengths: [1, 1], tallest: 420, toScale: false,
      offsets: [isVolume ? 0 : start[1] + origin[2], 0],
      titles: [`${isVolume ? "distance from A to B" : "x"} (${unit})`, `${geographic ? "depth" : "height"} (${unit})`],
      place: (point) => [along(point), point[0]],
      pointAt: (x, y) => [y, start[0] + (x * n) / scales[0], start[1] + (x * e) / scales[1]],
      holds, holdsStation: holds, reach, ends: [start, end], sideways: [(-e * reach) / scales[0], (n * reach) / scales[1]],
      project: (north, east, deeper) => [north * n + east * e, down * deeper],
    };
  }

  // ---- Drawing

  const spelt = (x, digits = 4) => String(Number(x.toPrecision(digits)));

  function ticks(low, high, count) {
    const rough = (high - low) / Math.max(count, 2), power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((x) => x * power >= 0.75 * rough), first = Math.ceil(low / step);
    return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, k) => (first + k) * step);
  }

  function blank(canvas, width, height) {
    const ratio = window.devicePixelRatio || 1;
    Object.assign(canvas, { width: Math.round(width * ratio), height: Math.round(height * ratio) });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    const pen = canvas.getContext("2d");
    pen.scale(ratio, ratio);
    return Object.assign(pen, { font: "13px system-ui, sans-serif", fillStyle: "#1c2430", strokeStyle: "#1c2430", textAlign: "center" });
  }

  const room = () => Math.max(element("viewer").clientWidth, 320);
  const panels = new Map(); // By canvas: how it was last drawn.

  function panelOn(canvas, plane) {
    const [across, upward] = plane.spans, sides = plane.spans.map(([from, to], k) => Math.abs(to - from) * plane.lengths[k]);
    const scale = Math.min((room() - MARGIN.left - MARGIN.right) / sides[0], plane.tallest / sides[1]);
    const stretch = plane.toScale ? 1 : Math.max(1, Math.floor(240 / (scale * sides[1])));
    const width = Math.max(Math.round(scale * sides[0]), 1), height = Math.max(Math.round(scale * stretch * sides[1]), 1);
    const gain = [width / (across[1] - across[0]), -height / (upward[1] - upward[0])];
    const panel = {
      plane, width, height, stretch, gain, marks: [],
      pen: blank(canvas, width + MARGIN.left + MARGIN.right, height + MARGIN.top + MARGIN.bottom),
      pixel: ([x, y]) => [(x - across[0]) * gain[0], (y - upward[1]) * gain[1]],
      pointAt: (column, row) => plane.pointAt(across[0] + column / gain[0], upward[1] + row / gain[1]),
    };
    panel.pen.translate(MARGIN.left, MARGIN.top);
    panels.set(canvas, panel);
    return panel;
  }

  function drawAxes({ pen, plane, width, height, stretch, pixel }) {
    pen.strokeRect(-0.5, -0.5, width + 1, height + 1);
    plane.spans.forEach((span, k) => {
      const [low, high] = [Math.min(...span), Math.max(...span)].map((x) => x + plane.offsets[k]);
      Object.assign(pen, k ? { textAlign: "right", textBaseline: "middle" } : { textAlign: "center", textBaseline: "top" });
      for (const tick of ticks(low, high, k ? height / 60 : width / 100)) {
        const at = pixel([tick - plane.offsets[0], tick - plane.offsets[1]])[k];
        pen.fillRect(...(k ? [-5, at - 0.5, 4, 1] : [at - 0.5, height + 1, 1, 4]));
        pen.fillText(spelt(tick, 10), ...(k ? [-7, at] : [at, height + 8]));
      }
    });
    Object.assign(pen, { textAlign: "center", textBaseline: "top" });
    pen.fillText(plane.titles[0], width / 2, height + 26);
    if (stretch > 1) pen.fillText(`vertical exaggeration ${stretch}`, width / 2, -17);
    pen.rotate(-Math.PI / 2);
    pen.fillText(plane.titles[1], -height / 2, 1 - MARGIN.left);
    pen.rotate(Math.PI / 2);
  }

  function drawField({ pen, width, height, pointAt }) {
    const shown = field(), values = valuesOf(shown), colours = coloursOf(shown);
    const visibility = element("fade").checked ? visibilityOf(shown.fadedBy) : null;
    // Half the pixels each way are enough for a smooth field, and keep the sliders quick.
    const image = new ImageData(Math.ceil(width / 2), Math.ceil(height / 2));
    for (let row = 0, at = 0; row < image.height; row++) {
      for (let column = 0; column < image.width; column++, at += 4) {
        const point = pointAt(((column + 0.5) * width) / image.width, ((row + 0.5) * height) / image.height), value = sample(values, point);
        if (Number.isNaN(value)) continue;
        const colour = 3 * Math.round((255 * indexAmong(shown.stops, value)) / (shown.stops.length - 1));
        const veil = visibility ? data.veil[3] * (1 - sample(visibility, point) / 255) : 0;
        for (let k = 0; k < 3; k++) image.data[at + k] = colours[colour + k] * (1 - veil) + data.veil[k] * veil;
        image.data[at + 3] = 255;
      }
    }
    const sheet = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
    sheet.getContext("2d").putImageData(image, 0, 0);
    pen.drawImage(sheet, 0, 0, width, height);
  }

  // Interfaces and the seafloor, on a section.
  function drawBoundaries({ pen, width, pixel, pointAt }) {
    Object.assign(pen, { lineWidth: 1.2, strokeStyle: "#000" });
    for (const levels of boundaries) {
      const corners = Array.from({ length: width + 1 }, (_, column) => {
        const [, north, east] = pointAt(column, 0);
        return [column, pixel([0, sample(levels, [axes[0][0], north, east])])[1]];
      });
      drawPath(pen, corners);
    }
  }

  // The outline of an ellipsoid, from its three half-axes as they appear on the page.
  function drawOutline({ pen, plane, gain }, [x, y], halfAxes) {
    let xx = 0, yy = 0, xy = 0;
    for (let k = 0; k < 9; k += 3) {
      const [u, v] = plane.project(...halfAxes.subarray(k, k + 3)).map((length, axis) => length * gain[axis]);
      xx += u * u; yy += v * v; xy += u * v;
    }
    const mean = (xx + yy) / 2, elongation = Math.hypot((xx - yy) / 2, xy);
    if (Number.isNaN(mean)) return;
    pen.beginPath();
    pen.ellipse(x, y, Math.sqrt(mean + elongation), Math.sqrt(Math.max(mean - elongation, 0)), Math.atan2(2 * xy, xx - yy) / 2, 0, 2 * Math.PI);
    pen.stroke();
  }

  function drawPath(pen, corners, filled = false) {
    pen.beginPath();
    for (const corner of corners) pen.lineTo(...corner);
    if (filled) pen.fill();
    pen.stroke();
  }

  function aboutEvent(k) {
    const parts = [`${events.kind} ${events.names[k]}`, `${geographic ? "depth" : "height"} ${spelt(events.after[k][0])} ${unit}`];
    if (events.before) {
      const scales = [1, ...scalesAt(events.after[k][1])];
      parts.push(`moved ${spelt(Math.hypot(...scales.map((x, axis) => x * (events.after[k][axis] - events.before[k][axis]))), 2)} ${unit}`);
    }
    const longest = events.halfAxes ? Math.hypot(...events.halfAxes[k].subarray(0, 3)) : NaN;
    if (!Number.isNaN(longest)) parts.push(`longest half-axis ${spelt(longest, 2)} ${unit}`);
    return parts.join(", ");
  }

  function drawEvents(panel) {
    const { pen, plane, pixel, marks } = panel, mode = element("events").value;
    const places = mode === "before" ? events.before : events.after, at = (point) => pixel(plane.place(point));
    const shown = mode === "none" ? [] : [...places.keys()].filter((k) => plane.holds(places[k]));
    const radius = Math.min(Math.max(11 / shown.length ** 0.25, 1), 3.5);
    const dots = (points, colour) => {
      pen.fillStyle = colour;
      for (const k of shown) { pen.beginPath(); pen.arc(...at(points[k]), radius, 0, 2 * Math.PI); pen.fill(); }
    };
    Object.assign(pen, { lineWidth: 0.6, strokeStyle: "#666" });
    if (mode === "moves") {
      for (const k of shown) drawPath(pen, [at(events.before[k]), at(places[k])]);
      dots(events.before, "#808080");
    }
    pen.strokeStyle = "#1a1a1a99";
    if (element("errors").checked && mode !== "before") for (const k of shown) drawOutline(panel, at(places[k]), events.halfAxes[k]);
    dots(places, "#111");
    for (const k of shown) marks.push({ at: at(places[k]), text: () => aboutEvent(k) });
  }

  function drawStations({ pen, plane, pixel, marks }) {
    const size = stations.length > 150 ? 3 : 5;
    Object.assign(pen, { lineWidth: 1, strokeStyle: "#000", fillStyle: "#fff" });
    stations.forEach((point, k) => {
      if (!plane.holdsStation(point)) return;
      const [x, y] = pixel(plane.place(point));
      drawPath(pen, [[x, y + size], [x - size, y - size], [x + size, y - size], [x, y + size]], true);
      marks.push({ at: [x, y], text: () => `station ${data.stations.names[k]}` });
    });
  }

  function drawTrace({ pen, pixel, width, height }, { ends, sideways }) {
    const beside = (side) => ends.map(([north, east]) => pixel([east + side * sideways[1], north + side * sideways[0]]));
    Object.assign(pen, { lineWidth: 1.5, strokeStyle: "#000", fillStyle: "#000", textBaseline: "middle", font: "bold 15px system-ui, sans-serif" });
    drawPath(pen, beside(0));
    beside(0).forEach(([x, y], k) => pen.fillText("AB"[k], Math.min(Math.max(x, 10), width - 10), Math.min(Math.max(y - 12, 10), height - 10)));
    pen.lineWidth = 0.7;
    pen.setLineDash([4, 4]);
    for (const side of [-1, 1]) drawPath(pen, beside(side));
  }

  function drawPanel(canvas, plane) {
    const panel = panelOn(canvas, plane);
    drawField(panel);
    drawAxes(panel);
    panel.pen.beginPath();
    panel.pen.rect(0, 0, panel.width, panel.height);
    panel.pen.clip();
    if (plane.ends) drawBoundaries(panel);
    drawStations(panel);
    drawEvents(panel);
    return panel;
  }

  function drawBar() {
    const { stops, label } = field(), colours = coloursOf(field()), width = Math.min(room(), 560) - 2 * MARGIN.left;
    const pen = blank(element("bar"), width + 2 * MARGIN.left, 58);
    pen.translate(MARGIN.left, 0);
    pen.fillText(label, width / 2, 53);
    let free = -Infinity;
    for (const tick of ticks(stops[0], stops.at(-1), 6)) {
      const x = (width * indexAmong(stops, tick)) / (stops.length - 1);
      if (x < free) continue;
      pen.fillRect(x - 0.5, 18, 1, 4);
      pen.fillText(spelt(tick), x, 35);
      free = x + 40;
    }
    for (let k = 0; k < 256; k++) {
      pen.fillStyle = `rgb(${colours.subarray(3 * k, 3 * k + 3).join()})`;
      pen.fillRect((k * width) / 256, 4, width / 256 + 1, 14);
    }
  }

  function draw() {
    const section = sectionPlane();
    if (isVolume) {
      drawTrace(drawPanel(element("map"), mapPlane()), section);
      element("level-text").textContent = `${geographic ? "depth" : "height"} ${spelt(axes[0][levelIndex()], 3)} ${unit}`;
      element("azimuth-text").textContent = `${Math.round(azimuthOf(section.ends))}°`;
      element("reach-text").textContent = `${spelt(section.reach, 2)} ${unit}`;
    }
    drawPanel(element("section"), section);
    drawBar();
  }

  // ---- The controls

  function azimuthOf([start, end]) {
    const [north, east] = scalesAt((start[0] + end[0]) / 2).map((scale, k) => (end[k] - start[k]) * scale);
    return ((Math.atan2(east, north) * 180) / Math.PI + 360) % 360;
  }

  function pixelUnder(event) {
    const corner = event.currentTarget.getBoundingClientRect();
    return [event.clientX - corner.left - MARGIN.left, event.clientY - corner.top - MARGIN.top];
  }

  function readOut(event) {
    const { pointAt, marks } = panels.get(event.currentTarget), [x, y] = pixelUnder(event), point = pointAt(x, y);
    const names = geographic ? ["depth", "latitude", "longitude"] : ["height", isVolume && "y", "x"];
    const place = names.flatMap((name, k) => (name ? `${name} ${(point[k] + origin[k]).toFixed(geographic && k ? 4 : 2)}` : []));
    const value = sample(valuesOf(field()), point), gap = (mark) => Math.hypot(mark.at[0] - x, mark.at[1] - y);
    const nearest = marks.filter((mark) => gap(mark) < 7).sort((a, b) => gap(a) - gap(b))[0];
    const parts = [place.join(", "), !Number.isNaN(value) && `${field().label} = ${spelt(value, field().means ? 2 : 3)}`, nearest?.text()];
    element("readout").textContent = parts.filter(Boolean).join(" · ");
  }

  let dragStart = null;
  element("map").addEventListener("pointerdown", (event) => { dragStart = pixelUnder(event); });
  window.addEventListener("pointerup", () => { dragStart = null; });
  window.addEventListener("pointercancel", () => { dragStart = null; });
  element("map").addEventListener("pointermove", (event) => {
    const here = pixelUnder(event);
    if (!dragStart || Math.hypot(here[0] - dragStart[0], here[1] - dragStart[1]) < 10) return;
    drawnLine = [dragStart, here].map((pixel) => panels.get(element("map")).pointAt(...pixel).slice(1));
    draw();
  });
  for (const id of ["map", "section"]) element(id).addEventListener("pointermove", readOut);
  for (const id of ["azimuth", "position", "frame"]) element(id).addEventListener("input", () => { drawnLine = null; });
  element("viewer").addEventListener("input", draw);
  window.addEventListener("resize", draw);

  element("field").append(...data.fields.map(({ label }) => new Option(label)));
  Object.assign(element("level"), { max: axes[0].length - 1, value: levelIndex(data.level) });
  element("azimuth").value = data.line ? Math.round(azimuthOf(data.line)) % 180 : 90;
  element("frame").value = data.relocation ? "events" : "model";
  element("all-levels").checked = data.relocation || events.kind === "shot";
  if (events.before) element("events").options[0].text = "after relocation";
  else for (const option of element("events").querySelectorAll("[value=before], [value=moves]")) option.remove();
  element("errors").checked = Boolean(events.halfAxes) && events.after.length <= 500;
  element("errors").parentElement.hidden = !events.halfAxes;
  element("map-panel").hidden = !isVolume;
  element("readout").textContent = `Point at a picture to read it.${isVolume ? " Drag across the map to cut a section there." : ""}`;
  element("limits").textContent = [
    data.thinned && "This page holds only some of the model's nodes; model.nc has them all.",
    events.total > events.after.length && `It shows ${events.after.length} of the ${events.total} sources.`,
  ].filter(Boolean).join(" ");
  element("viewer").hidden = false;
  draw();
})();
