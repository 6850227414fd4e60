// A candidate's files, and its changes from any other candidate.
"use strict";

const OPEN_FILES = 5;
const LINES_PER_PAGE = 1500;

let startFiles = null;
/** The generation that the user chose to compare with. It outlasts the selection. */
let chosenBase = null;

/** Every file of a candidate, by path. */
async function filesOf(generation) {
  startFiles ??= await load("files/0");
  const { files } = await load(`candidate/${generation}`);
  const merged = new Map([...Object.entries(startFiles), ...Object.entries(files)]);
  return new Map([...merged].filter(([, file]) => file).sort(([a], [b]) => (a < b ? -1 : 1)));
}

async function filesPanel(candidate) {
  const files = [...(await filesOf(candidate.generation))];
  const build = ([path, { kind, link }]) => {
    const title = [el("code", path), kind !== "file" && badge(kind)];
    return fold(title, async () => contentView(await load(link), path), files.length === 1);
  };
  return paged(el("div"), files, build);
}

function contentView({ text, picture, size }, name) {
  if (text == null && !picture) return note(`${bytes(size)}: not text, or too large to show.`);
  const lines = splitLines(text ?? "").map((line, index) => ({ text: line, numbers: [index + 1] }));
  return [picture && pictureView(picture, name), size ? codeView(lines) : note("Empty.")];
}

/** An SVG inside <img> can run no script and load nothing. */
const pictureView = (src, name) => el("figure", el("img", { src, alt: name }));

const codeView = (lines) => paged(el("div.code"), lines, codeLine, LINES_PER_PAGE);

function codeLine(line) {
  if (line.skipped) {
    const expand = () => button.replaceWith(...codeView(line.skipped));
    const label = plural(line.skipped.length, "unchanged line");
    const button = el("button.skipped", { type: "button", onclick: expand }, label);
    return button;
  }
  const tone = { "+": "added", "-": "removed" }[line.sign] ?? "";
  const pieces = changedWords(line).map(([isChanged, text]) =>
    isChanged ? el("mark", visible(text)) : visible(text.replace(/\r?\n$/, "")),
  );
  const lacksEnd = tone && !line.text.endsWith("\n") && el("span.muted", " (no line end)");
  const numbers = line.numbers.map((number) => el("span.gutter", String(number)));
  return el(`div.row.${tone}`, numbers, el("span.source", pieces, lacksEnd));
}

/** Spell out the characters that could hide or reorder code. */
function visible(text) {
  const hidden = /[\0-\x08\x0b-\x1f\x7f\u200b\u202a-\u202e\u2066-\u2069\ufeff]/g;
  const spelt = (sign) => `‹U+${sign.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}›`;
  return text.replace("\n", "").replace(hidden, spelt);
}

async function changesPanel(candidate) {
  const body = el("div");
  const picker = el("div.picker");
  function compareWith(base) {
    const known = new Map([
      ...candidate.parents.map((each) => [each, `Parent gen_${each}`]),
      ...[
        [0, "Start"],
        [run.winner.generation, "Winner"],
      ].filter(([each]) => each !== candidate.generation && !candidate.parents.includes(each)),
    ]);
    const choose = (generation) => {
      chosenBase = candidate.parents.includes(generation) ? null : generation;
      compareWith(generation);
    };
    const byLabel = (label) => choose([...known].find(([, each]) => each === label)[0]);
    const other = el("input", { placeholder: "gen_N", ariaLabel: "Compare with generation" });
    other.value = base == null || known.has(base) ? "" : `gen_${base}`;
    other.onchange = () => {
      const generation = other.value.match(/^\s*(?:gen_?)?(\d+)\s*$/i)?.[1];
      if (run.candidates[Number(generation)]) choose(Number(generation));
      else fill(body, el("p.notice", `This run has no candidate “${other.value}”.`));
    };
    fill(
      picker,
      el("span.muted", "From"),
      choices([...known.values()], known.get(base), byLabel),
      other,
    );
    const changes = async () => changesBetween(base, candidate.generation);
    fill(body, base == null ? note("The start has no parent.") : later(changes));
  }
  compareWith(
    chosenBase != null && chosenBase !== candidate.generation ? chosenBase : candidate.parents[0],
  );
  return [picker, body];
}

async function changesBetween(base, generation) {
  const [before, after] = await Promise.all([base, generation].map(filesOf));
  const differs = (old, fresh) => old?.id !== fresh?.id || old?.kind !== fresh?.kind;
  const paths = [...new Set([...before.keys(), ...after.keys()])]
    .filter((path) => differs(before.get(path), after.get(path)))
    .sort();
  if (!paths.length) return note(`The files are the same as those of gen_${base}.`);
  return paged(el("div"), paths, (path) => {
    const [old, fresh] = [before.get(path), after.get(path)];
    const remark = !old
      ? "new"
      : !fresh
        ? "deleted"
        : old.kind !== fresh.kind && `now ${fresh.kind}`;
    const title = [el("code", path), remark && badge(remark)];
    return fold(title, () => fileDiff(old, fresh, path), paths.indexOf(path) < OPEN_FILES);
  });
}

async function fileDiff(old, fresh, path) {
  const contents = await Promise.all([old, fresh].map((file) => file && load(file.link)));
  const [before, after] = contents.map((content) => (content ? content.text : ""));
  if (before != null && after != null) return codeView(diffLines(before, after));
  return contents.map(
    (each, index) => each && section(index ? "After" : "Before", contentView(each, path)),
  );
}
