// Differences between two texts. They are found here so that a file can compare any pair.
"use strict";

const MAX_EDITS = 2000;
const CONTEXT_LINES = 3;

/** The steps from `before` to `after`, each `[sign, item]` with a sign of " ", "-" or "+". */
function editScript(before, after) {
  let [head, tail] = [0, 0];
  const shorter = Math.min(before.length, after.length);
  while (head < shorter && before[head] === after[head]) head++;
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const [old, fresh] = [before, after].map((items) => items.slice(head, items.length - tail));
  const steps = (sign, items) => items.map((item) => [sign, item]);
  return [
    ...steps(" ", before.slice(0, head)),
    ...(shortestScript(old, fresh) ?? [...steps("-", old), ...steps("+", fresh)]),
    ...steps(" ", before.slice(before.length - tail)),
  ];
}

/** Myers's algorithm, or null if it needs more than `MAX_EDITS`. */
function shortestScript(before, after) {
  // reached[d][i] is how far into `before` one gets with d edits, of which i are deletions.
  const reached = [];
  const inserts = (d, i) => i === 0 || (i < d && reached[d - 1][i - 1] < reached[d - 1][i]);
  const origin = (d, i) => (!d ? 0 : inserts(d, i) ? reached[d - 1][i] : reached[d - 1][i - 1] + 1);

  function retrace(d, i) {
    const steps = [];
    for (; d >= 0; d--) {
      const start = origin(d, i);
      for (let x = reached[d][i]; x > start; x--) steps.push([" ", before[x - 1]]);
      if (d && inserts(d, i)) steps.push(["+", after[start + d - 2 * i - 1]]);
      else if (d) {
        steps.push(["-", before[start - 1]]);
        i--;
      }
    }
    return steps.reverse();
  }

  for (let d = 0; d <= MAX_EDITS; d++) {
    reached.push(new Int32Array(d + 1));
    for (let i = 0; i <= d; i++) {
      let x = origin(d, i);
      let y = x + d - 2 * i;
      while (x < before.length && y < after.length && before[x] === after[y])
        [x, y] = [x + 1, y + 1];
      reached[d][i] = x;
      if (x >= before.length && y >= after.length) return retrace(d, i);
    }
  }
  return null;
}

/** Lines with their ends, so that a change of line end is a change. */
const splitLines = (text) => text.match(/[^\n]*\n|[^\n]+/g) ?? [];

/** Changed lines with their context, and `{skipped}` for each stretch between. */
function diffLines(before, after) {
  let [old, fresh] = [0, 0];
  const lines = editScript(splitLines(before), splitLines(after)).map(([sign, text]) => ({
    sign,
    text,
    numbers: [sign === "+" ? "" : ++old, sign === "-" ? "" : ++fresh],
  }));
  pairReplacements(lines);
  const shown = [];
  for (const [index, line] of lines.entries()) {
    const around = lines.slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1);
    if (around.some((each) => each.sign !== " ")) shown.push(line);
    else if (shown.at(-1)?.skipped) shown.at(-1).skipped.push(line);
    else shown.push({ skipped: [line] });
  }
  return shown;
}

/** Where some lines replace as many others, give each the text of its `counterpart`. */
function pairReplacements(lines) {
  let block = { "-": [], "+": [] };
  for (const line of [...lines, { sign: " " }]) {
    if (line.sign !== " ") {
      block[line.sign].push(line);
      continue;
    }
    if (block["-"].length === block["+"].length) {
      for (const [index, removed] of block["-"].entries()) {
        const added = block["+"][index];
        [removed.counterpart, added.counterpart] = [added.text, removed.text];
      }
    }
    block = { "-": [], "+": [] };
  }
}

/** A line as `[isChanged, text]` pieces, if it has enough in common with its counterpart. */
function changedWords({ text, counterpart }) {
  if (!counterpart || text.length + counterpart.length > 1000) return [[false, text]];
  const words = (line) => line.match(/\d[\d.]*|[\p{L}\d_]+|\s|./gsu);
  const steps = editScript(words(counterpart), words(text)).filter(([sign]) => sign !== "-");
  const common = steps.filter(([sign, word]) => sign === " " && word.trim()).length;
  if (common < steps.filter(([, word]) => word.trim()).length / 2) return [[false, text]];
  return steps.map(([sign, word]) => [sign === "+", word]);
}
