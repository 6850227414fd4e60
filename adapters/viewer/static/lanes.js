// Laying out the lineage: a lane for each island, and in it a row for each line of descent.
"use strict";

/** How many generations before its first member a line may take up its row. */
const MAX_STEM = 12;

/** Give every candidate a `height`, and return the lanes from the top down. */
function layOutLanes() {
  const lines = Map.groupBy(linesOfDescent(), (line) => line.members[0].lane);
  const names = [...lines.keys()].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  return names.map((name, index) => {
    const rows = assignRows(lines.get(name));
    const bottom = names.length - 1 - index;
    for (const { members, row } of lines.get(name)) {
      // Rows alternate about the middle of the lane: 0, +1, -1, +2 and so on.
      const offset = row % 2 ? (row + 1) / 2 : -row / 2;
      for (const each of members) each.height = bottom + 0.5 + (0.8 * offset) / Math.max(rows, 7);
    }
    return { name, bottom };
  });
}

/** Chains within a lane, in which each candidate is followed by its longest-lived child. */
function linesOfDescent() {
  const { candidates } = run;
  // One that belongs to no island, such as the start, is drawn with its parent or its heir.
  const grouped = candidates.filter((each) => each.group);
  const fallback = (grouped.find((each) => each.onPath) ?? grouped[0])?.group ?? "";
  for (const each of candidates) {
    each.lane = each.group ?? candidates[each.parents[0]]?.lane ?? fallback;
  }
  const reach = candidates.map((each) => (each.onPath ? Infinity : each.generation));
  const heirs = [];
  for (const child of candidates.toReversed()) {
    const parent = child.parents[0];
    if (candidates[parent]?.lane !== child.lane) continue;
    if (!heirs[parent] || reach[child.generation] > reach[heirs[parent].generation]) {
      heirs[parent] = child;
    }
    reach[parent] = Math.max(reach[parent], reach[child.generation]);
  }
  return candidates
    .filter((each) => heirs[each.parents[0]] !== each)
    .map((first) => {
      const members = [];
      for (let each = first; each; each = heirs[each.generation]) members.push(each);
      const start = Math.max(first.parents[0] ?? 0, first.generation - MAX_STEM);
      return { members, start, end: members.at(-1).generation };
    });
}

/** Put each line in the first row that is free, with row 0 kept for the winner's path. */
function assignRows(lines) {
  const busyUntil = [Infinity];
  for (const line of lines.sort((a, b) => a.start - b.start)) {
    if (line.members[0].onPath) {
      line.row = 0;
      continue;
    }
    const free = busyUntil.findIndex((end) => end + 2 < line.start);
    line.row = free < 0 ? busyUntil.length : free;
    busyUntil[line.row] = line.end;
  }
  return busyUntil.length;
}
