// The changed ops and their neighbours, laid out by dagre.

const SIGNS = { added: "+ ", removed: "\u2212 ", changed: "~ ", same: "" };
const CAPTION_HEIGHT = 12;
const LABEL_LENGTH = 46;
// Any smaller and the labels could not be read, so a larger drawing takes more room.
const LEAST_SCALE = 0.75;

const shortened = (text) => (text.length > LABEL_LENGTH ? `\u2026${text.slice(1 - LABEL_LENGTH)}` : text);

function layOut(part) {
  const graph = new dagreD3.graphlib.Graph();
  graph.setGraph({ nodesep: 16, ranksep: 28, edgesep: 12, marginx: 8, marginy: 2 });
  part.nodes.forEach(([state, op, name, type, row], at) => {
    const title = SIGNS[state] + shortened(op);
    const shownType = type.length > LABEL_LENGTH ? `${type.slice(0, LABEL_LENGTH - 1)}\u2026` : type;
    const captions = [shortened(name), shownType].filter(Boolean);
    // The widths of a monospaced letter at the two sizes in page.css.
    const width = Math.max(title.length * 7.3, ...captions.map((caption) => caption.length * 6.1)) + 20;
    const tip = `${state === "same" ? "unchanged" : state}: ${name} ${type} ${op}`;
    graph.setNode(at, { state, title, captions, tip, row, width, height: 24 + captions.length * CAPTION_HEIGHT });
  });
  for (const [from, to, state] of part.edges) graph.setEdge(from, to, { state });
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
    svg("text", { class: "op", y: 16 - height / 2 }, node.title),
    node.captions.map((caption, at) => svg("text", { class: "caption", y: 29 + at * CAPTION_HEIGHT - height / 2 }, caption)));
}

function partElement(part, showRow) {
  const graph = layOut(part);
  const edges = graph.edges().map((edge) => graph.edge(edge));
  // dagre's own size leaves out edges that swing wide of the nodes.
  const bends = edges.flatMap((edge) => edge.points.map((point) => point.x));
  const left = Math.min(0, ...bends.map((x) => x - 2));
  const width = Math.max(graph.graph().width, ...bends.map((x) => x + 2)) - left, { height } = graph.graph();
  const picture = svg("svg", { width, height, viewBox: `${left} 0 ${width} ${height}`, style: `min-width: ${width * LEAST_SCALE}px`, role: "img", "aria-label": "Changed ops and their neighbours" },
    edges.map(edgeElement),
    graph.nodes().map((node) => nodeElement(graph.node(node), showRow)));
  return html("div", { class: "part" }, picture, part.times > 1 && html("small", {}, `and in ${plural(part.times - 1, "more place")}`));
}

function drawingFigure({ parts, leftOut, repeated }, showRow) {
  const drawn = new Set(parts.flatMap((part) => part.nodes.map(([state]) => state)));
  return html("figure", { class: "drawing" },
    html("div", { class: "canvas" }, parts.map((part) => partElement(part, showRow))),
    html("figcaption", {},
      ["added", "removed", "changed"].map((state) => drawn.has(state) && html("span", { class: `chip ${state}` }, SIGNS[state] + state)),
      [leftOut && `${plural(leftOut, "op")} not drawn`, repeated && `${plural(repeated, "more op")} like these`].filter(Boolean).join(", ")));
}

function isReadable(figure) {
  const canvas = figure.querySelector(".canvas");
  const isLargeEnough = (picture) => picture.getBoundingClientRect().height >= picture.getAttribute("height") * LEAST_SCALE;
  return canvas.scrollWidth <= canvas.clientWidth && all("svg", canvas).every(isLargeEnough);
}
