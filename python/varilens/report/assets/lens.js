// Draws what studies/lens/exports.py wrote. A cell is one axis of one layer: row * width + axis.
"use strict";

const PAGE = 40; // results that are drawn at a time
const ZOOMED = 8; // pixels for each axis
const { layers, width, labels, names, tokens } = data;
const cellCount = layers.length * width;
const rowOf = (cell) => Math.floor(cell / width);
const axisOf = (cell) => cell % width;
const range = (count) => Array.from({ length: count }, (_, n) => n);
const target = (cell) => `layer=${layers[rowOf(cell)]}&axis=${axisOf(cell)}`;

const arrays = Object.fromEntries(Object.entries(data.arrays).map(([name, packed]) => [name, unpacked(packed)]));
const { noise, sparse, live, kurtosis, match } = arrays;

function part(name, cell) {
  if (!arrays[name]) return [];
  const count = arrays[name].length / cellCount;
  return arrays[name].subarray(cell * count, (cell + 1) * count);
}

// Text, as ContextWriter and `visible` write it. A byte of a split character is a lone surrogate.

const CHARACTER = /[\udcc2-\udcdf][\udc80-\udcbf]|[\udce0-\udcef][\udc80-\udcbf]{2}|[\udcf0-\udcf4][\udc80-\udcbf]{3}/gu;

function madeWhole(split) {
  const whole = new TextDecoder("utf-8", { ignoreBOM: true }).decode(Uint8Array.from(split, (c) => c.charCodeAt(0) - 0xdc00));
  return whole.length > 1 && whole.includes("\ufffd") ? split : whole;
}

function escaped(character) {
  const code = character.codePointAt(0);
  const [mark, digits] = code < 0x80 || (code >= 0xdc80 && code <= 0xdcff) ? ["x", 2] : code > 0xffff ? ["U", 8] : ["u", 4];
  const named = { " ": " ", "\n": "\\n", "\r": "\\r", "\t": "\\t" }[character];
  return named ?? "\\" + mark + code.toString(16).padStart(8, "0").slice(-digits);
}

function runningText(ids) {
  const joined = Array.from(ids, (id) => data.texts[id]).join("");
  return joined.replace(CHARACTER, madeWhole).replace(/[\p{C}\p{Z}]/gu, escaped);
}

const labelOf = (cell) => labels[cell] || (live[cell] ? "[noise]" : "[dead]");
const title = (cell) => withName(names[cell], labelOf(cell));
const heading = (cell) => `Layer ${layers[rowOf(cell)]}, axis ${axisOf(cell)}: ${title(cell)}`;

let current = -1; // the cell that is open
let hits = null; // each cell that the search found, with its weight and the main reason

// The map

const mostKurtosis = Math.max(1, kurtosis.slice().sort()[Math.floor(0.99 * (cellCount - 1))]);

function drawMap() {
  const byMatch = byId("colour").value === "match";
  const style = getComputedStyle(document.documentElement);
  const [blue, orange, ink, grey] = ["--blue", "--orange", "--ink", "--muted"].map((name) => style.getPropertyValue(name));
  const pen = byId("cells").getContext("2d");
  pen.clearRect(0, 0, width, layers.length);
  for (let cell = 0; cell < cellCount; cell++) {
    const level = byMatch ? match[cell] || 0 : Math.log1p(Math.max(kurtosis[cell], 0)) / Math.log1p(mostKurtosis);
    const strength = !sparse[cell] ? 1 : Math.min(level, 1);
    pen.fillStyle = !live[cell] ? ink : noise[cell] ? orange : sparse[cell] ? blue : grey;
    pen.globalAlpha = !hits ? strength : hits.has(cell) ? 1 : 0.1 * strength;
    pen.fillRect(axisOf(cell), rowOf(cell), 1, 1);
  }
  byId("low").textContent = "0";
  byId("high").textContent = byMatch ? "1" : `${figure(mostKurtosis)} (log scale)`;
}

function sizeMap() {
  // Under a pixel for each axis, some would not be drawn.
  byId("sheet").style.minWidth = `${width * (byId("zoom").checked ? ZOOMED : 1)}px`;
  const step = byId("zoom").checked || width < 100 ? 10 : 100;
  const ticks = range(Math.ceil(width / step)).map((n) => {
    const tick = element("span", {}, n ? n * step : "axis 0");
    tick.style.left = `${(100 * n * step) / width}%`;
    return tick;
  });
  byId("axis-names").replaceChildren(...ticks);
}

function placeCursor() {
  const [cursor, map] = [byId("cursor"), byId("map")];
  Object.assign(cursor.style, { left: `${(100 * axisOf(current)) / width}%`, width: `${100 / width}%`, top: `calc(${rowOf(current)} * var(--row))` });
  const at = cursor.offsetLeft - map.scrollLeft;
  if (at < 0 || at > map.clientWidth - ZOOMED) map.scrollLeft = cursor.offsetLeft - map.clientWidth / 2;
}

const clamped = (value, count) => Math.min(Math.max(Math.floor(value), 0), count - 1);
const cellAt = (row, axis) => clamped(row, layers.length) * width + clamped(axis, width);

function cellUnder({ clientX, clientY }) {
  const box = byId("cells").getBoundingClientRect();
  return cellAt(((clientY - box.top) / box.height) * layers.length, ((clientX - box.left) / box.width) * width);
}

// Searching

let words; // each token, folded on first use

function search(query) {
  words ??= tokens.map((token) => folded(token).replace(/^##(?=.)/, ""));
  const word = query.replace(/^##(?=.)/, "");
  // A token that only starts with what was typed counts for little.
  const weights = Float32Array.from(words, (one) => (one === word ? 1 : word.length > 2 && one.startsWith(word) ? 0.05 : 0));
  const found = new Map();
  let reasons; // why this cell matches, as [weight, description]
  const weigh = (token, verb) => weights[token] && reasons.push([weights[token], `${verb} ${tokens[token]}`]);
  for (let cell = 0; cell < cellCount; cell++) {
    reasons = [];
    const [places, written] = [part("places", cell), part("written", cell)];
    for (let n = 0; n < data.shown.top; n++) weigh(arrays.excerpts[places[n] * data.excerptLength + data.before], "fires on");
    for (let n = 0; n < written.length / 2; n++) weigh(written[n], "promotes");
    if (String(axisOf(cell)) === query) reasons.push([1000, "its number"]);
    if (names[cell] && folded(names[cell]).includes(query)) reasons.push([100, "in its name"]);
    if (!reasons.length && folded(labels[cell]).includes(query)) reasons.push([0.01, "in its label"]);
    if (!reasons.length) continue;
    const weight = reasons.reduce((sum, [one]) => sum + one, 0) * (noise[cell] && !names[cell] ? 0.1 : 1);
    found.set(cell, { weight, why: reasons.sort(([a], [b]) => b - a)[0][1] });
  }
  return found;
}

function result(cell, ...about) {
  return element("div", { className: "result" }, link(target(cell), "", `${axisOf(cell)}: ${title(cell)}`), element("small", {}, ...about));
}

// One result for each axis number, at the layer that fits best, with links to its other layers.
function searchResults() {
  const byAxis = new Map();
  for (const cell of [...hits.keys()].sort((a, b) => hits.get(b).weight - hits.get(a).weight || kurtosis[b] - kurtosis[a])) {
    byAxis.set(axisOf(cell), [...(byAxis.get(axisOf(cell)) ?? []), cell]);
  }
  return [...byAxis.values()].map(([best, ...others]) => () => {
    const links = others.sort((a, b) => a - b).flatMap((cell) => [" ", Object.assign(link(target(cell), "", layers[rowOf(cell)]), { tabIndex: -1 })]);
    return result(best, `${hits.get(best).why} · layer ${layers[rowOf(best)]}`, others.length ? ", also" : "", ...links);
  });
}

const sparsestOf = (row) => range(width).map((axis) => row * width + axis).sort((a, b) => noise[a] - noise[b] || kurtosis[b] - kurtosis[a]);

function drawResults() {
  const pending = hits ? searchResults() : sparsestOf(rowOf(current)).map((cell) => () => result(cell, `kurtosis ${figure(kurtosis[cell])}`));
  byId("count").textContent = hits ? `${pending.length} of ${width} axes match` : `Layer ${layers[rowOf(current)]}, the sparsest axes first`;
  const drawMore = () => {
    const rows = pending.splice(0, PAGE).map((draw) => draw());
    byId("rows").append(...rows);
    byId("more").hidden = !pending.length;
    return rows;
  };
  byId("more").onclick = () => drawMore()[0].firstChild.focus();
  byId("rows").replaceChildren();
  drawMore();
  byId("results").scrollTop = 0;
}

function runSearch() {
  const query = folded(byId("search").value);
  hits = query ? search(query) : null;
  drawResults();
  drawMap();
}

// An axis's page

// A token that ends in part of a character is shaded with those that complete it.
function shadedText(ids, shades, full) {
  const spans = [];
  let first = 0;
  ids.forEach((id, n) => {
    if (n + 1 < ids.length && /^[\udc80-\udcbf]/u.test(data.texts[ids[n + 1]])) return;
    const span = element("span", {}, runningText(ids.subarray(first, n + 1)));
    spans.push(shades[n] ? colour(span, shades[n] * full, full) : span);
    first = n + 1;
  });
  return element("span", {}, ...spans);
}

function contextLines(cell) {
  const [scores, packed, length] = [part("scores", cell), part("shades", cell), data.excerptLength];
  const full = largestSize(scores.filter(Number.isFinite));
  const levels = [...packed].flatMap((both) => [both & 15, both >> 4]).map((level) => (level - 7) / 7);
  return Array.from(part("places", cell), (place, n) => {
    const [ids, shades] = [arrays.excerpts.subarray(place * length, (place + 1) * length), levels.slice(n * length, (n + 1) * length)];
    const token = ids[data.before];
    const [before, after] = [[0, data.before], [data.before + 1, length]].map((ends) => shadedText(ids.subarray(...ends), shades.slice(...ends), full));
    if (data.texts[token].startsWith(" ") && !tokens[token].startsWith("␣")) before.append(" "); // a WordPiece token has no space of its own
    return Number.isNaN(scores[n]) ? null : contextLine({ before, token: tokens[token], after, score: scores[n] }, full);
  });
}

// Bars on a log scale, in which the share that fits the label is blue.
function histogram(cell) {
  const [counts, fitting] = [part("histogram", cell), part("fitting", cell)];
  if (!counts.length) return [];
  const bars = Array.from(counts, (count, n) => {
    const [from, fits] = [data.lowestBin + n, sparse[cell] ? fitting[n] : 0];
    const bar = element("i", { title: `${count} tokens from ${from} to ${from + 1}` + (sparse[cell] && from > 0 ? `, of which ${fits} fit the label` : "") });
    bar.style.height = `${(56 * Math.log1p(count)) / Math.log1p(Math.max(...counts))}px`;
    bar.style.setProperty("--fits", `${(100 * fits) / (count || 1)}%`);
    return element("span", {}, bar, element("small", {}, from % 2 ? "" : from));
  });
  const note = "Heights are logarithms of counts." + (sparse[cell] ? " Blue is the share of a bar that fits the label, counted from +1." : "");
  return [element("div", { className: "histogram", role: "img", ariaLabel: "Histogram" }, ...bars), element("p", { className: "note" }, note)];
}

function labelRange(cell) {
  if (!sparse[cell] || !arrays.holds) return "";
  const from = arrays.holds[cell];
  if (!from) return " Its label was not confirmed at any score: too few held-out tokens are among its words, as happens with a rare word or an open class.";
  return ` Its label holds from +${from}, where most held-out tokens are among its words. It is not confirmed below that.`;
}

function tokenChip(token, effect) {
  const onclick = () => {
    byId("search").value = tokens[token];
    byId("search").focus();
    runSearch();
  };
  return element("button", { className: "chip", onclick }, ...chipContent(tokens[token], effect.toPrecision(2)));
}

function verdict(cell) {
  if (!live[cell]) return "The layer does not vary along this direction, so it was not rotated.";
  const dense = sparse[cell] || noise[cell] ? "" : " It is dense: not sparse, but better predicted than any random direction. Its label has its high end ↔ its low end.";
  const against = `Held-out kurtosis ${figure(kurtosis[cell])}, against a null of ${figure(data.nulls[rowOf(cell)])}.${dense}${labelRange(cell)}`;
  if (noise[cell]) return `${against} That is no sparser than chance, and nothing predicts it, so it has no label. A feature that the held-out text lacks looks like this too.`;
  const [first, last] = part("span", cell);
  if (layers.length === 1) return against;
  if (first === last) return `${against} It is found at this layer only.`;
  return `${against} It appears at layer ${first}, and ${last === layers.at(-1) ? "lasts to" : "fades after"} layer ${last}.`;
}

function depthTable(cell) {
  const [first, last] = part("span", cell);
  const rows = layers.map((layer, row) => {
    const other = cellAt(row, axisOf(cell));
    const figures = [layer, figure(match[other]), figure(kurtosis[other]), link(target(other), "", title(other))];
    const className = !noise[cell] && first <= layer && layer <= last ? "within" : "";
    return element("tr", { className, ariaCurrent: String(other === cell) }, ...figures.map((one) => element("td", {}, one)));
  });
  const heads = element("tr", {}, ...["Layer", "Match", "Kurtosis", "Label"].map((name) => element("th", { scope: "col" }, name)));
  const note = `The bar marks where it is the same axis: not noise, and matching the layer before by ${data.sameAxis} or more.`;
  return [element("table", { id: "depth" }, element("thead", {}, heads), element("tbody", {}, ...rows)), element("p", { className: "note" }, note)];
}

function axisPage(cell) {
  const [lines, effects] = [contextLines(cell), part("effects", cell)];
  const [highest, lowest] = [lines.splice(0, data.shown.top), lines.splice(0, data.shown.bottom)];
  const each = lines.length / data.ranges.length;
  const ranges = data.ranges.map(([low, high]) => [`from-${low}`, `At random from +${low} to +${high}, in held-out text`, lines.splice(0, each).filter(Boolean)]);
  const chips = Array.from(part("written", cell), (token, n) => tokenChip(token, effects[n]));
  const commands = data.commands.join("\n").replaceAll("{axis}", axisOf(cell)).replaceAll("{layer}", layers[rowOf(cell)]);
  const blocks = [
    ["histogram", "Scores on held-out text, in standard deviations", histogram(cell)],
    ["highest", "Highest contexts", highest],
    ...ranges,
    ["lowest", "Lowest contexts", lowest],
    ["promotes", "Promotes, by the direct path to the logits", chips.slice(0, chips.length / 2)],
    ["suppresses", "Suppresses", chips.slice(chips.length / 2)],
    ["through", `Axis ${axisOf(cell)} through depth`, layers.length > 1 ? depthTable(cell) : []],
    ["commands", "Use it, with this lens's folder as DIR", [element("pre", {}, commands)]],
  ].filter(([, , parts]) => parts.length);
  return [
    element("h3", {}, link(target(cell), "", heading(cell))),
    element("p", { className: "note" }, verdict(cell)),
    ...blocks.flatMap(([id, name, parts]) => [element("h4", {}, name), element("div", { id }, ...parts)]),
  ];
}

function show(cell) {
  const sameLayer = rowOf(cell) === rowOf(current);
  current = cell;
  byId("detail").replaceChildren(...axisPage(cell));
  placeCursor();
  if (!hits && !sameLayer) drawResults();
}

// "layer=8&axis=44", or "layer=8" for its sparsest axis.
function cellOf(address) {
  const [, layer, axis] = address.match(/^layer=(\d+)(?:&axis=(\d+))?$/) ?? [];
  const row = layers.indexOf(Number(layer));
  if (row < 0 || Number(axis) >= width) return null;
  return axis === undefined ? sparsestOf(row)[0] : cellAt(row, Number(axis));
}

function follow(address) {
  const cell = cellOf(address);
  if (cell === null) return false;
  show(cell);
  byId("detail").focus({ preventScroll: true });
  byId("detail").firstChild.scrollIntoView({ block: "nearest" });
  return true;
}

// Unlike `follow`, it leaves the focus on the map and adds nothing to the browser's history.
function moveTo(cell) {
  show(cell);
  byId("hover").textContent = heading(cell);
  if (location.protocol !== "about:") history.replaceState(null, "", "#" + target(cell));
}

function route() {
  const address = location.hash.slice(1);
  if (follow(address)) return;
  show(sparsestOf(layers.length >> 1)[0]);
  if (address) byId("detail").prepend(element("p", { role: "alert" }, `This lens has no #${address}. Here is another axis.`));
}

// Wiring

const HINT = "Point at the map to read an axis. Click, or use the arrow keys, to open it.";
Object.assign(byId("cells"), { width, height: layers.length });
byId("cells").style.height = `calc(${layers.length} * var(--row))`;
byId("layer-names").append(...layers.map((layer, row) => element("div", {}, row ? layer : `layer ${layer}`)));
byId("hover").textContent = HINT;
byId("colour").lastChild.disabled = layers.length === 1;
byId("cells").addEventListener("pointermove", (event) => {
  const cell = cellUnder(event);
  byId("hover").textContent = `${heading(cell)} (kurtosis ${figure(kurtosis[cell])}, match ${figure(match[cell])})`;
});
byId("cells").addEventListener("pointerleave", () => (byId("hover").textContent = HINT));
byId("cells").addEventListener("click", (event) => moveTo(cellUnder(event)));
byId("map").addEventListener("keydown", (event) => {
  const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1], Home: [0, -width], End: [0, width] }[event.key];
  if (!move || event.altKey || event.metaKey) return;
  event.preventDefault();
  moveTo(cellAt(rowOf(current) + move[0], axisOf(current) + move[1]));
});
byId("map").addEventListener("focus", () => (byId("hover").ariaLive = "polite"));
byId("map").addEventListener("blur", () => (byId("hover").ariaLive = "off"));
byId("colour").addEventListener("change", drawMap);
byId("zoom").addEventListener("change", () => {
  sizeMap();
  placeCursor();
});
byId("search").addEventListener("input", runSearch);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawMap);
window.addEventListener("hashchange", route);
wireKeysAndLinks(follow);
sizeMap();
drawMap();
route();
