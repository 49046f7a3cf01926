// Tokens and labels only ever enter the page as text nodes.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const signed = (score) => (score < 0 ? "−" : "+") + Math.abs(score).toFixed(1);
const chosen = { layer: data.layer, axis: data.axis, position: data.tokens.length - 1 };

function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

const tokens = data.tokens.map((token, position) => {
  const button = make("button", token, make("small"));
  button.onclick = () => choose({ position });
  return button;
});

function drawText() {
  const layer = data.layers[chosen.layer];
  const { scores, full } = layer.columns[chosen.axis];
  byId("colouring").textContent =
    `Layer ${chosen.layer}, axis ${chosen.axis}: ${layer.labels[chosen.axis]}`;
  tokens.forEach((button, position) => {
    const score = scores[position];
    const depth = layer.outliers[position] ? 0 : (65 * Math.abs(score)) / full;
    const colour = score < 0 ? "--orange" : "--blue";
    button.style.background = `color-mix(in srgb, var(${colour}) ${depth}%, transparent)`;
    button.classList.toggle("outlier", layer.outliers[position]);
    button.setAttribute("aria-pressed", position === chosen.position);
    button.lastChild.textContent = signed(score);
  });
}

function axisButton(number, axis, score) {
  const layer = data.layers[number];
  const button = make("button", make("b", axis), ` ${signed(score)}`, make("bdi", layer.labels[axis]));
  button.className = "pick";
  button.setAttribute("aria-pressed", number === chosen.layer && axis === chosen.axis);
  button.onclick = () => colourBy(number, axis);
  button.disabled = !(axis in layer.columns);
  if (button.disabled) button.title = `To colour so long a text by it, ask for layer ${number}, axis ${axis}`;
  return button;
}

function drawLayers() {
  byId("token").textContent = data.tokens[chosen.position];
  const rows = Object.entries(data.layers).map(([number, layer]) => {
    const scores = layer.scores[chosen.position];
    const cells = layer.strongest[chosen.position].map((axis, rank) =>
      make("td", axisButton(Number(number), axis, scores[rank])),
    );
    return make("tr", make("th", number), ...cells);
  });
  byId("layers").replaceChildren(...rows);
}

function choose(change) {
  Object.assign(chosen, change);
  drawText();
  drawLayers();
}

function colourBy(layer, axis) {
  choose({ layer, axis });
  byId("reading").scrollIntoView({ block: "nearest" });
}

for (const button of document.querySelectorAll("#split .pick")) {
  button.onclick = () => colourBy(data.layer, Number(button.dataset.axis));
}
byId("text").append(...tokens);
choose({});
