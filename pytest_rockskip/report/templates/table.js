// One stage of one graph, side by side.

const CONTEXT = 2;
const ROWS_AT_ONCE = 400;
const MAX_WORD_PAIRS = 40000;

// Marks the words that are not in the longest sequence that both lines share.
function markWords(oldText, newText) {
  const [a, b] = [oldText, newText].map((text) => text.match(/\w+|\W/gu) ?? []);
  const keepA = a.map(() => false), keepB = b.map(() => false);
  let start = 0, endA = a.length, endB = b.length;
  for (; start < Math.min(endA, endB) && a[start] === b[start]; start++) keepA[start] = keepB[start] = true;
  while (start < Math.min(endA, endB) && a[endA - 1] === b[endB - 1]) keepA[--endA] = keepB[--endB] = true;
  const rows = endA - start, columns = endB - start;
  if (rows * columns <= MAX_WORD_PAIRS) {
    const shared = Array.from({ length: rows + 1 }, () => new Uint16Array(columns + 1));
    const same = (i, j) => a[start + i] === b[start + j];
    for (let i = rows - 1; i >= 0; i--)
      for (let j = columns - 1; j >= 0; j--)
        shared[i][j] = same(i, j) ? shared[i + 1][j + 1] + 1 : Math.max(shared[i + 1][j], shared[i][j + 1]);
    for (let i = 0, j = 0; i < rows && j < columns; ) {
      if (same(i, j)) keepA[start + i++] = keepB[start + j++] = true;
      else if (shared[i + 1][j] >= shared[i][j + 1]) i++;
      else j++;
    }
  }
  return [marked(a, keepA, "del"), marked(b, keepB, "ins")];
}

function marked(words, kept, tag) {
  const parts = [];
  for (let from = 0, to = 0; from < words.length; from = to) {
    while (to < words.length && kept[to] === kept[from]) to++;
    const text = words.slice(from, to).join("");
    parts.push(kept[from] ? text : html(tag, {}, text));
  }
  return parts;
}

function rowsOf(run, lines) {
  const rows = [];
  let oldLine = run.old, newLine = run.new;
  for (let at = 0; at < run.cells.length; at += 2) {
    const [before, after] = [lines[run.cells[at]], lines[run.cells[at + 1]]];
    if (before !== undefined) oldLine++;
    if (after !== undefined) newLine++;
    rows.push({ index: run.row + at / 2, before, after, oldLine, newLine, changed: before !== after });
  }
  return rows;
}

// Lets a long call wrap after its bracket rather than in the middle of a name.
const breakable = (content) => [content].flat().flatMap((part) =>
  typeof part === "string" ? part.split(/(?<=\()/).flatMap((piece, at) => (at ? [html("wbr"), piece] : piece)) : part);

function rowElement(row) {
  const both = row.changed && row.before !== undefined && row.after !== undefined;
  const [left, right] = both ? markWords(row.before, row.after) : [row.before, row.after];
  const side = (content, number, kind) => {
    const state = content === undefined ? "none" : row.changed ? kind : "";
    return [
      html("td", { class: `number ${state}` }, content === undefined ? "" : String(number)),
      html("td", { class: `code ${state}` }, breakable(content)),
    ];
  };
  return html("tr", { "data-row": row.index }, side(left, row.oldLine, "removed"), side(right, row.newLine, "added"));
}

const noteRow = (content) => html("tr", { class: "fold" }, html("td", { colspan: 4 }, content));

// A row that stands for others until it is pressed. The focus then moves on to them.
function foldRow(label, makeRows) {
  const unfold = () => {
    const rows = makeRows();
    row.replaceWith(...rows);
    rows[0].tabIndex = -1;
    rows[0].focus({ preventScroll: true });
  };
  const row = noteRow(html("button", { type: "button", click: unfold }, label));
  return row;
}

// `items` are functions that each make one row. A huge diff is built only as far as it is read.
function inBatches(items) {
  const rest = items.slice(ROWS_AT_ONCE);
  const rows = items.slice(0, ROWS_AT_ONCE).map((make) => make());
  return rest.length ? [...rows, foldRow(`Show more (${plural(rest.length, "row")} left)`, () => inBatches(rest))] : rows;
}

// `repeated` gives the layer, or null, of each changed row that only repeats an earlier one.
function foldLabel(rows, repeated) {
  const changed = rows.filter((row) => row.changed);
  if (!changed.length) return plural(rows.length, "unchanged line");
  const layers = [...new Set(changed.map((row) => repeated[row.index]))].filter((layer) => layer !== null).sort((a, b) => a - b);
  const isRange = layers.length > 2 && layers.at(-1) - layers[0] === layers.length - 1;
  const where = layers.length ? `, in layer${layers.length > 1 ? "s" : ""} ${isRange ? `${layers[0]} to ${layers.at(-1)}` : layers.join(", ")}` : "";
  return `${plural(changed.length, "more changed line")} like those above${where}`;
}

function folded(rows, repeated) {
  const isNews = (row) => row.changed && !(row.index in repeated);
  const near = (at) => !(rows[at].index in repeated) && rows.slice(Math.max(at - CONTEXT, 0), at + CONTEXT + 1).some(isNews);
  const items = [];
  for (let from = 0, to = 0; from < rows.length; from = to) {
    const shown = near(from);
    while (to < rows.length && near(to) === shown) to++;
    const stretch = rows.slice(from, to), run = stretch.map((row) => () => rowElement(row));
    if (shown || run.length === 1) items.push(run);
    else items.push([() => foldRow(foldLabel(stretch, repeated), () => inBatches(run))]);
  }
  return items.flat();
}

function diffTable(diff, lines) {
  let reached = 0;
  const items = diff.runs.flatMap((run) => {
    const absent = run.row - reached;
    reached = run.row + run.cells.length / 2;
    const gap = absent ? [() => noteRow(`${plural(absent, "unchanged line")}, left out to keep this page small`)] : [];
    return gap.concat(folded(rowsOf(run, lines), diff.repeated));
  });
  return html("table", { class: "diff", "aria-label": diff.title },
    html("colgroup", {}, [0, 1].flatMap(() => [html("col", { class: "number" }), html("col")])),
    html("thead", {}, html("tr", {}, ["Before", "After"].map((side) => html("th", { colspan: 2, scope: "colgroup" }, side)))),
    html("tbody", {}, inBatches(items)));
}
