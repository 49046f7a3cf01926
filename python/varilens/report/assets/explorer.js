// Draws what report/explorer.py wrote.
"use strict";

const MAX_MATCHES = 16;
const catalogues = data.catalogues ?? [];
const axes = new Map(data.axes.map((axis) => [axis.id, axis]));
const sorting = { column: 0, descending: false };

const title = (axis) => withName(axis.name, axis.label);
const wholeColumns = data.columns.map((_, n) => data.axes.every((axis) => Number.isInteger(axis.figures[n])));

function inColumn(value, column) {
  if (value === null) return "–";
  return wholeColumns[column] ? value.toLocaleString("en") : value.toFixed(2).replace("-0.00", "0.00");
}

// The list of axes

data.axes.forEach((axis, place) => {
  const items = Object.values(axis.lists).slice(0, 2).flat();
  axis.text = folded([axis.name, axis.label, ...items.map(([text, , , before = "", after = ""]) => before + text + after)].join("\n"));
  axis.keys = [place, folded(title(axis)), ...axis.figures];
  axis.row = element(
    "tr",
    {},
    element("td", {}, axis.id),
    element("td", {}, link("axis=" + axis.id, "", title(axis))),
    ...axis.figures.map((value, column) => element("td", {}, inColumn(value, column))),
  );
});

function drawList() {
  const query = folded(byId("search").value);
  const { column, descending } = sorting;
  const shown = data.axes.filter((axis) => axis.id.toLowerCase().startsWith(query) || axis.text.includes(query));
  shown.sort(({ keys: a }, { keys: b }) => ((a[column] > b[column]) - (a[column] < b[column])) * (descending ? -1 : 1));
  byId("rows").replaceChildren(...shown.map((axis) => axis.row));
  byId("count").textContent = `${shown.length} of ${axes.size} axes`;
  [...byId("heads").children].forEach((head, n) => {
    head.ariaSort = n !== column ? "none" : descending ? "descending" : "ascending";
  });
}

function sortBy(column) {
  sorting.descending = sorting.column === column ? !sorting.descending : column > 1;
  sorting.column = column;
  drawList();
}

// Searching tokens, heads and neurons

function drawMatches() {
  const typed = byId("search").value.trim();
  const query = folded(typed);
  const found = [];
  for (const catalogue of query ? catalogues : []) {
    catalogue.folded ??= catalogue.labels.map(folded);
    catalogue.folded.forEach((text, index) => {
      const at = text.indexOf(query);
      if (at < 0) return;
      const label = catalogue.labels[index];
      // The word as it stands in running text first, then other exact matches, then short ones.
      const rank = label === "␣" + typed ? -2 : label === typed ? -1 : 100 * (at > 0) + text.length;
      found.push({ rank, label, target: `${catalogue.kind}=${index}` });
    });
  }
  found.sort((a, b) => a.rank - b.rank);
  const chips = found.slice(0, MAX_MATCHES).map(({ label, target }) => link(target, "chip", label));
  const none = query && catalogues.length && !found.length ? [`No ${kinds} matches.`] : [];
  byId("matches").replaceChildren(...chips, ...none);
}

// The detail pane

function drawItem([token, score, target, before, after], full) {
  if (before === undefined) return link(target, "chip", ...chipContent(token, score.toFixed(2)));
  return contextLine({ before, token, after, score }, full);
}

function axisDetail(axis) {
  const figures = data.columns.map((name, n) => `${name} ${inColumn(axis.figures[n], n)}`);
  const full = largestSize(Object.values(axis.lists).flat().map(([, score]) => score));
  return [
    element("h3", {}, `Axis ${axis.id}: ${title(axis)}`),
    element("p", { className: "note" }, figures.join(" · ")),
    ...Object.entries(axis.lists).flatMap(([name, items]) => [element("h4", {}, name), element("div", {}, ...items.map((item) => drawItem(item, full)))]),
  ];
}

function entryDetail(catalogue, index) {
  const parts = Object.entries(catalogue.groups).flatMap(([name, group]) => {
    group.arrays ??= [group.axes, group.values].map(unpacked);
    const count = group.arrays[0].length / catalogue.labels.length;
    const [ids, values] = group.arrays.map((array) => [...array.subarray(index * count, (index + 1) * count)]);
    const largest = largestSize(values);
    const lines = ids.map((id, n) => {
      const fill = element("i", { className: values[n] < 0 ? "negative" : "" });
      fill.style.width = `${(100 * Math.abs(values[n])) / largest}%`;
      const name = `${id}: ${title(axes.get(String(id)))}`;
      return scoredLine(values[n], element("span", { className: "bar" }, fill), link("axis=" + id, "", name));
    });
    return [element("h4", {}, name), ...lines];
  });
  return [element("h3", {}, catalogue.labels[index]), ...parts];
}

function show(target) {
  const [kind, key] = target.split("=");
  const axis = kind === "axis" ? axes.get(key) : undefined;
  const catalogue = catalogues.find((one) => one.kind === kind && /^\d+$/.test(key) && key in one.labels);
  if (!axis && !catalogue) return false;
  byId("detail").replaceChildren(...(axis ? axisDetail(axis) : entryDetail(catalogue, Number(key))));
  byId("detail").scrollTop = 0;
  for (const other of data.axes) other.row.ariaCurrent = String(other === axis);
  return true;
}

function follow(target) {
  if (!show(target)) return false;
  byId("detail").focus({ preventScroll: true });
  byId("detail").scrollIntoView({ block: "nearest" });
  return true;
}

// Wiring

const kinds = catalogues.map((catalogue) => catalogue.kind).join(" or ");
byId("search").placeholder = kinds ? `Any ${kinds}, or an axis (press /)` : "A word, or an axis (press /)";
byId("hint").textContent = data.note ?? "";
byId("heads").append(
  ...["Axis", "Label", ...data.columns].map((name, column) => element("th", { scope: "col" }, element("button", { onclick: () => sortBy(column) }, name))),
);
byId("search").addEventListener("input", () => {
  drawMatches();
  drawList();
});
wireKeysAndLinks(follow);
const route = () => follow(location.hash.slice(1)) || show(data.first ?? "axis=" + data.axes[0].id);
window.addEventListener("hashchange", route);
drawList();
route();
