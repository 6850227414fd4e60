// The table of candidates. Only the lines in view exist as elements.
"use strict";

const LINE_HEIGHT = 28;
const LINES_DRAWN = 30;

/** `key` is what a column sorts by, and candidates that lack it come last either way. */
const TABLE_COLUMNS = [
  { name: "Gen", kind: "number", key: (c) => c.generation, cell: generationCell, width: "76px" },
  { name: "Score", kind: "number", key: (c) => c.fitness, cell: scoreLabel, width: "132px" },
  { name: "vs parent", kind: "number", key: (c) => c.gain, cell: gainCell, width: "90px" },
  { name: "Operator", key: (c) => c.operator, cell: (c) => operatorLabel(c.operator) },
  { name: "Model", key: (c) => c.model, optional: true },
  { name: "Island", key: (c) => c.group, optional: true },
  { name: "Cost", kind: "number", key: (c) => c.cost || null, show: dollars, optional: true },
  { name: "Change", key: (c) => c.subject, width: "minmax(180px, 4fr)" },
];
const TABLE_FILTERS = {
  All: () => true,
  "New bests": (each) => each.isRecord,
  "Winner's ancestors": (each) => each.isAncestor,
  Failed: hasFailed,
};

const table = { sort: TABLE_COLUMNS[1], descending: true, filter: "All", columns: [], listed: [] };
const scroller = find("#candidates .scroller");

function generationCell(candidate) {
  return [candidate === run.winner && el("span.star", "★ "), String(candidate.generation)];
}

function gainCell(candidate) {
  return gainLabel(candidate.gain);
}

function startTable() {
  const choose = (name) => {
    table.filter = name;
    relist();
  };
  fill(find("#candidates .controls"), choices(Object.keys(TABLE_FILTERS), table.filter, choose));
  find("#candidates input").oninput = relist;
  scroller.onscroll = drawLines;
  scroller.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const index = table.listed.indexOf(run.selected) + step;
    if (!table.listed[index]) return;
    event.preventDefault();
    select(table.listed[index]);
    const [top, room] = [index * LINE_HEIGHT, scroller.clientHeight - 2 * LINE_HEIGHT];
    scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top - room));
  };
}

function relist() {
  scroller.scrollTop = 0;
  drawTable();
}

function drawTable() {
  const words = find("#candidates input").value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (each) => words.every((word) => searchText(each).includes(word));
  const { key } = table.sort;
  const found = run.candidates.filter(TABLE_FILTERS[table.filter]).filter(matches);
  const sign = table.descending ? -1 : 1;
  const order = (a, b) => (a == null) - (b == null) || sign * ((a > b) - (a < b));
  table.listed = found.sort((a, b) => order(key(a), key(b)));

  const isUsed = (column) => run.candidates.some((each) => column.key(each) != null);
  table.columns = TABLE_COLUMNS.filter((column) => !column.optional || isUsed(column));
  const widths = table.columns.map((column) => column.width ?? "minmax(86px, 1fr)");
  scroller.style.setProperty("--columns", widths.join(" "));
  refill(find("#candidates .head"), table.columns.map(columnHeader));
  fill(find("#candidates .count"), `${count(found.length)} of ${count(run.candidates.length)}`);
  drawLines();
}

function searchText(candidate) {
  const { commit, operator, model, group, subject, status, error, decision } = candidate;
  const parts = [nameOf(candidate), operator, model, group, subject, status, error, decision];
  return (candidate.searchText ??= [...parts, commit.slice(0, 7)].join("\n").toLowerCase());
}

function columnHeader(column) {
  const isSorted = column === table.sort;
  const onclick = () => {
    table.descending = isSorted ? !table.descending : column.kind === "number";
    table.sort = column;
    relist();
  };
  const ariaSort = !isSorted ? "none" : table.descending ? "descending" : "ascending";
  const button = el("button", { type: "button", onclick }, column.name);
  return el(`span.${column.kind ?? ""}`, { role: "columnheader", ariaSort }, button);
}

function drawLines() {
  const first = Math.max(0, Math.floor(scroller.scrollTop / LINE_HEIGHT) - 5);
  const shown = table.listed.slice(first, first + LINES_DRAWN);
  styled(fill(find("#candidates .lines"), shown.map(tableLine)), {
    height: `${table.listed.length * LINE_HEIGHT}px`,
    paddingTop: `${first * LINE_HEIGHT}px`,
  });
}

function tableLine(candidate) {
  const cells = table.columns.map(({ key, cell, kind = "", show = String }) => {
    const content = cell ? cell(candidate) : key(candidate) != null && show(key(candidate));
    return el(`span.${kind}`, { role: "gridcell" }, content);
  });
  // Not `onclick`: a live update may replace the line between press and release.
  const onmousedown = () => select(candidate);
  const ariaSelected = candidate === run.selected;
  return el(
    "div.line",
    { role: "row", ariaSelected, onmousedown, title: candidate.subject },
    cells,
  );
}
