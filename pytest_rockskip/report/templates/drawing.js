// The changed ops and their neighbours, laid out by dagre.

const SIGNS = { added: "+ ", removed: "\u2212 ", changed: "~ ", same: "" };
const NODE_HEIGHT = 38;
const LABEL_LENGTH = 46;

const shortened = (text) => (text.length > LABEL_LENGTH ? `\u2026${text.slice(1 - LABEL_LENGTH)}` : text);

function layOut(drawing) {
  const graph = new dagreD3.graphlib.Graph();
  graph.setGraph({ nodesep: 16, ranksep: 22, edgesep: 12, marginx: 8, marginy: 8 });
  drawing.nodes.forEach(([state, op, name, type, row], at) => {
    const title = SIGNS[state] + shortened(op);
    const shownType = type.length > LABEL_LENGTH ? `${type.slice(0, LABEL_LENGTH - 1)}\u2026` : type;
    const caption = [shortened(name), shownType].filter(Boolean).join("  ");
    // The widths of a monospaced letter at the two sizes in page.css.
    const width = Math.max(title.length * 7.3, caption.length * 6.1) + 20;
    const tip = `${state === "same" ? "unchanged" : state}: ${name} ${type} ${op}`;
    graph.setNode(at, { state, title, caption, tip, row, width, height: NODE_HEIGHT });
  });
  for (const [from, to, state] of drawing.edges) graph.setEdge(from, to, { state });
  dagreD3.dagre.layout(graph);
  return graph;
}

function edgeElement({ points, state }) {
  const middle = (p, q) => `${(p.x + q.x) / 2} ${(p.y + q.y) / 2}`;
  const bends = points.slice(1, -1).map((point, at) => `Q${point.x} ${point.y} ${middle(point, points[at + 2])}`);
  const path = `M${points[0].x} ${points[0].y}${bends.join("")}L${points.at(-1).x} ${points.at(-1).y}`;
  return svg("path", { class: `edge ${state}`, d: path, "marker-end": `url(#arrow-${state})` });
}

function nodeElement(node, showRow) {
  const { x, y, width, height } = node;
  return svg("g", { class: `node ${node.state}`, transform: `translate(${x} ${y})`, click: () => showRow(node.row) },
    svg("title", {}, node.tip),
    svg("rect", { x: -width / 2, y: -height / 2, width, height, rx: 6 }),
    svg("text", { class: "op", y: node.caption ? -3 : 4 }, node.title),
    svg("text", { class: "caption", y: 12 }, node.caption));
}

function drawingFigure(drawing, showRow) {
  const graph = layOut(drawing);
  const { width, height } = graph.graph();
  const states = ["added", "removed", "changed"].filter((state) => drawing.nodes.some((node) => node[0] === state));
  const picture = svg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The changed ops and their neighbours" },
    graph.edges().map((edge) => edgeElement(graph.edge(edge))),
    graph.nodes().map((node) => nodeElement(graph.node(node), showRow)));
  // Shrink to fit, but scroll rather than become unreadable.
  picture.style.minWidth = `${width * 0.8}px`;
  return html("figure", { class: "drawing" },
    html("div", { class: "canvas", tabindex: 0, role: "group", "aria-label": "Drawing" }, picture),
    html("figcaption", {},
      states.map((state) => html("span", { class: `chip ${state}` }, SIGNS[state] + state)),
      drawing.leftOut ? `Not drawn: ${plural(drawing.leftOut, "more changed op")}.` : ""));
}
