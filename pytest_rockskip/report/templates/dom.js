// Elements are built from text nodes only, so nothing that a user wrote is ever read as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Colours the "+2 aten.gelu.default" and "-2 aten.silu.default" of a summary.
function withCounts(text) {
  return text.replaceAll(" -> ", " \u2192 ").split(/((?:^|(?<= ))[+-]\d[\d,]* [^\s,;]+)/).map((part, at) =>
    at % 2 ? html("span", { class: part[0] === "+" ? "plus" : "minus" }, part) : part);
}
