// What every explorer shares. Data only ever enters the page as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const folded = (text) => text.replaceAll("␣", " ").trim().toLowerCase();

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function link(target, className, ...children) {
  const href = target ? { href: "#" + target } : {};
  return element(target ? "a" : "span", { className, ...href }, ...children);
}

// `follow` shows a target, such as "axis=12".
function wireKeysAndLinks(follow) {
  byId("search").addEventListener("keydown", (event) => {
    if (event.key === "Enter") document.querySelector("#matches a, #rows a")?.click();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === byId("search")) return;
    event.preventDefault();
    byId("search").select();
  });
  document.addEventListener("click", (event) => {
    const hash = event.target.closest("a")?.getAttribute("href");
    if (!hash || event.ctrlKey || event.metaKey) return;
    // In a notebook's frame, a plain link would load the notebook's own address.
    event.preventDefault();
    if (location.protocol !== "about:") location.hash = hash;
    follow(hash.slice(1));
  });
}
