// Views, the selected change, search and keys.

const data = JSON.parse(document.getElementById("data").textContent);
const search = document.getElementById("search");
const detail = document.getElementById("detail");
const views = all(".view");
const links = all("#changes a");
const ENTRIES_AT_ONCE = 3;
const LEAST_OVERVIEW = 110;
let selected = -1;

function entryItem(entry) {
  const [before, after] = entry.origins;
  const platform = before && after && before !== after ? `${before} \u2192 ${after}` : after || before;
  return html("li", {},
    html("span", { class: `chip ${entry.status}` }, entry.status),
    html("div", {}, html("code", {}, entry.name), entry.remark && html("span", { class: "remark" }, entry.remark), html("small", {}, [entry.file, platform].filter(Boolean).join(" \u00b7 "))));
}

function entryList(entries) {
  // What was searched for comes first, so that it is not among the folded ones.
  const found = (entry) => searchWords().some((word) => entry.name.toLowerCase().includes(word));
  const ordered = entries.filter(found).concat(entries.filter((entry) => !found(entry)));
  const list = (some) => html("ul", { class: "entries" }, some.map(entryItem));
  if (entries.length <= ENTRIES_AT_ONCE) return [list(ordered)];
  const rest = ordered.slice(1);
  const remarks = [...new Set(rest.map((entry) => entry.remark).filter(Boolean))];
  const gist = remarks.slice(0, 3).join("; ") + (remarks.length > 3 ? "; \u2026" : "");
  const more = html("details", { toggle: () => more.children[1] ?? more.append(list(rest)) },
    html("summary", {}, `${plural(rest.length, "more snapshot")} with the same change`, remarks.length > 0 && html("span", { class: "remark" }, gist)));
  return [list(ordered.slice(0, 1)), more];
}

const commandBox = ([purpose, text]) =>
  html("div", { class: "command" }, html("span", {}, purpose), html("code", {}, text), html("button", { type: "button" }, "Copy"));

// A page served over plain HTTP has no clipboard. The command is then left selected.
async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

function diffSection(diff) {
  const table = diffTable(diff, data.lines);
  const showRow = (index) => {
    const row = table.querySelector(`[data-row="${index}"]`);
    if (!row) return;
    row.tabIndex = -1;
    row.focus({ preventScroll: true });
    row.scrollIntoView({ block: "center" });
  };
  const ops = diff.drawing?.parts.flatMap((part) => part.nodes).length;
  const drawing = ops && html("details", { class: "drawn" }, html("summary", {}, `Drawing of ${plural(ops, "op")}`), drawingFigure(diff.drawing, showRow));
  return html("section", { class: "card" }, html("h3", {}, diff.title), drawing, table);
}

function diffSections(diffs) {
  const [shown, rest] = [diffs.slice(0, 5), diffs.slice(5)];
  const unfold = () => {
    const sections = diffSections(rest);
    more.replaceWith(...sections);
    sections[0].tabIndex = -1;
    sections[0].focus({ preventScroll: true });
  };
  const more = html("button", { type: "button", class: "more", click: unfold }, `Show more (${plural(rest.length, "graph")} left)`);
  return shown.map(diffSection).concat(rest.length ? [more] : []);
}

// The first drawing stands beside the facts, where it cannot push the changed lines off the screen.
// One that could not be read there stays folded above its lines, and opens to its full size.
function placeDrawing(overview, fold) {
  overview.replaceChildren(overview.firstChild, fold?.lastChild ?? "");
  if (!fold) return;
  if (isReadable(overview.lastChild)) fold.remove();
  else fold.append(overview.lastChild);
}

function stageTabs(stages, overview) {
  const panel = html("div", { id: "stage" });
  const show = (at) => {
    const { diffs, leftOut } = stages[at];
    tabs.forEach((tab, other) => tab.setAttribute("aria-pressed", other === at));
    panel.replaceChildren(...diffSections(diffs));
    placeDrawing(overview, panel.firstChild?.querySelector(".drawn"));
    if (leftOut) panel.append(html("p", { class: "note" }, `Left out to keep this page small: ${plural(leftOut, "more changed line")}. "rockskip diff" on this snapshot alone shows more.`));
  };
  const tabs = stages.map((stage, at) =>
    html("button", { type: "button", click: () => show(at) }, stage.name, " ",
      html("span", { class: "plus" }, `+${stage.added}`), " ", html("span", { class: "minus" }, `\u2212${stage.removed}`)));
  return [html("div", { class: "stages", role: "group", "aria-label": "Stages that differ" }, tabs), panel];
}

function select(at) {
  links[selected]?.removeAttribute("aria-current");
  links[selected]?.setAttribute("tabindex", -1);
  selected = at;
  if (at < 0) return detail.replaceChildren();
  const change = data.changes[at];
  // Only the selected link is a tab stop: the arrow keys reach the others.
  links[at].setAttribute("aria-current", "true");
  links[at].setAttribute("tabindex", 0);
  links[at].scrollIntoView({ block: "nearest" });
  const overview = html("div", { class: "overview" },
    html("dl", { class: "facts" }, change.facts.flatMap(([label, text, notes]) =>
      [html("dt", {}, label), html("dd", {}, withCounts(text), notes.map((note) => html("p", {}, note)))])));
  overview.firstChild.hidden = !change.facts.length;
  detail.replaceChildren(
    html("h2", {}, withCounts(change.headline)),
    change.platforms.length ? html("p", { class: "platforms" }, `On ${plural(change.platforms.length, "platform")}: `,
      change.platforms.map((platform) => html("span", { class: "chip" }, platform))) : "",
    ...entryList(change.entries),
    ...change.commands.map(commandBox),
    overview,
    ...stageTabs(change.stages, overview),
    change.entries.length > 1 ? html("p", { class: "note" }, "Sizes, totals and surrounding lines are those of ", html("code", {}, change.entries[0].name), ".") : "");
  detail.querySelector(".stages button")?.click();
  scrollTo(0, 0);
  makeRoom(overview);
}

// Long names and lines take more room than was planned for. The overview then gives way.
function makeRoom(overview) {
  const line = detail.querySelector("td:is(.added, .removed)");
  const isWide = getComputedStyle(overview).flexDirection === "row";
  const lacking = line && isWide ? line.getBoundingClientRect().top + 40 - document.querySelector("footer").getBoundingClientRect().top : 0;
  if (lacking > 0) overview.style.setProperty("--room", `${Math.max(overview.offsetHeight - lacking, LEAST_OVERVIEW)}px`);
}

// An address is such as "#skips", "#change-2" or "#change-2?q=gelu".
function follow() {
  const [place, query] = location.hash.slice(1).split("?");
  const change = /^change-(\d+)$/.exec(place);
  const named = (name) => views.find((each) => each.id === name);
  const view = named(change ? "graphs" : place) ?? named(document.body.dataset.firstView);
  if (view.hidden) scrollTo(0, 0);
  for (const each of views) each.hidden = each !== view;
  for (const link of all("header nav a")) link.setAttribute("aria-current", link.hash === `#${view.id}` ? "page" : "false");
  const sought = new URLSearchParams(query).get("q") ?? "";
  if (sought !== search.value) {
    search.value = sought;
    filter();
  }
  if (!view.contains(detail)) return;
  const wanted = change && links[change[1] - 1] ? change[1] - 1 : selected < 0 ? visibleChanges()[0] ?? -1 : selected;
  if (wanted !== selected) select(wanted);
}

const searchWords = () => search.value.toLowerCase().split(/\s+/).filter(Boolean);

// What a change is found by: its tests, its summary and its changed lines.
function changeText({ headline, entries, facts, stages }) {
  const cells = stages.flatMap((stage) => stage.diffs).flatMap((diff) => diff.runs).flatMap((run) => run.cells);
  const changed = new Set(cells.filter((cell, at) => cell >= 0 && cell !== cells[at ^ 1]));
  return [headline, ...entries.flatMap(Object.values), ...facts.flat(), ...[...changed].map((cell) => data.lines[cell])].join("\n");
}

const searchTexts = new Map();

function searchText(item) {
  if (!searchTexts.has(item)) {
    const change = data.changes[item.dataset.change];
    const text = change ? changeText(change) : `${item.textContent}\n${item.closest(".listing").querySelector("h2").textContent}`;
    searchTexts.set(item, text.toLowerCase());
  }
  return searchTexts.get(item);
}

function filter() {
  const words = searchWords();
  for (const view of views) {
    const items = all(".item", view);
    for (const item of items) item.hidden = !words.every((word) => searchText(item).includes(word));
    const found = items.filter((item) => !item.hidden), count = found.length;
    // What was searched for may lie inside, such as a test that passed.
    if (words.length && count <= 3) for (const item of found) item.open = true;
    const badge = document.querySelector(`header nav a[href="#${view.id}"] .count`);
    badge.textContent = words.length ? `${count} of ${items.length}` : items.length;
    for (const note of all(".no-match", view)) note.hidden = count > 0 || !items.length;
  }
  const visible = visibleChanges();
  if (links.length) select(visible.includes(selected) ? selected : visible[0] ?? -1);
}

// Goes to the first view with a result, and keeps the address such that it opens what is on the screen.
function onSearch() {
  filter();
  const hasResult = (view) => view.querySelector(".item:not([hidden])");
  const current = views.find((view) => !view.hidden);
  const view = [current, ...views].find(hasResult) ?? current;
  go(view.contains(detail) && selected >= 0 ? links[selected].hash : `#${view.id}`);
}

const visibleChanges = () => links.flatMap((link, at) => (link.parentNode.hidden ? [] : [at]));

// Moves through the changes, or through the rules or verdicts of the other views.
function step(by) {
  const view = views.find((each) => !each.hidden);
  const stops = all(".item:not([hidden]) > :is(a, summary)", view);
  const from = stops.indexOf(view.contains(detail) ? links[selected] : document.activeElement);
  const stop = stops[Math.max(0, Math.min(from + by, stops.length - 1))];
  stop?.focus();
  if (stop?.hash && stop !== links[selected]) go(stop.hash);
}

// Unlike a click, this acts before the next key is read, and adds nothing to the history.
function go(place) {
  history.replaceState(null, "", place + (search.value ? `?q=${encodeURIComponent(search.value.toWellFormed())}` : ""));
  follow();
}

const beside = (controls, current, by) =>
  controls.at((controls.findIndex((control) => control.matches(current)) + by) % controls.length);

const turnStage = (by) => beside(all(".stages button"), '[aria-pressed="true"]', by)?.click();

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
}

const KEYS = {
  "/": () => search.select(),
  j: () => step(1),
  k: () => step(-1),
  "]": () => turnStage(1),
  "[": () => turnStage(-1),
  v: () => go(beside(all("header nav a"), '[aria-current="page"]', 1).hash),
  t: switchTheme,
};
const turnPage = (by) => scrollBy(0, by * (innerHeight - 140));
const PAGE_KEYS = { PageDown: () => turnPage(1), PageUp: () => turnPage(-1) };
const LIST_KEYS = { ArrowDown: KEYS.j, ArrowUp: KEYS.k, Home: () => step(-links.length), End: () => step(links.length) };
const SEARCH_KEYS = {
  Enter: () => step(0),
  ArrowDown: () => step(0),
  Escape: () => {
    search.value = "";
    search.blur();
    onSearch();
  },
};

document.addEventListener("keydown", (event) => {
  // Some keyboards need AltGr, which is Ctrl and Alt, for the brackets.
  if (event.metaKey || (event.ctrlKey !== event.altKey)) return;
  const inList = event.target.closest("#changes");
  const own = event.target === search ? SEARCH_KEYS[event.key] : (inList && LIST_KEYS[event.key]) || KEYS[event.key];
  // The browser would turn the pages of the list of changes, where the focus often is.
  const action = own || (!event.target.closest(".facts, pre") && PAGE_KEYS[event.key]);
  if (!action) return;
  event.preventDefault();
  action();
});
search.addEventListener("input", onSearch);
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (event.target.matches(".command button")) copy(event.target);
  if (!link || event.metaKey || event.ctrlKey) return;
  // The browser would drop the search from the address, and scroll the banner away.
  event.preventDefault();
  history.pushState(null, "", location.href);
  go(link.hash);
});
document.getElementById("theme").addEventListener("click", switchTheme);
window.addEventListener("popstate", follow);
for (const headline of all("#changes .headline")) headline.replaceChildren(...withCounts(headline.textContent));
follow();
