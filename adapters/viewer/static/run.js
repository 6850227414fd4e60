// The run as the page knows it, and all that follows from its scores.
"use strict";

const SERIES_COLORS = 8;

const run = {
  headline: null,
  /** By generation. */
  candidates: [],
  /** Operators in order of first use, which fixes their colours. */
  operators: [],
  winner: null,
  selected: null,
};

/** Take in an answer to `run/CURSOR`, and return the candidates that it changed. */
function absorb({ headline, columns, rows }) {
  run.headline = headline;
  const changed = rows.map((row) => {
    const fields = Object.fromEntries(columns.map((name, index) => [name, row[index]]));
    const candidate = (run.candidates[fields.generation] ??= {});
    if (fields.generation && !run.operators.includes(fields.operator)) {
      run.operators.push(fields.operator);
    }
    return Object.assign(candidate, fields, { searchText: null });
  });
  run.winner = run.candidates[headline.best_generation];
  rank();
  traceWinner();
  return changed;
}

/** The score, signed so that higher is better. */
const fitness = (score) => (run.headline.minimize ? -score : score);

/** Only scores by the run's evaluator, over the same tasks and samples as the winner's, compare. */
function whyUnranked(candidate) {
  if (candidate.score == null) return "failed";
  if (candidate.evaluator !== run.headline.evaluator) return "old";
  return candidate.over === (run.winner?.over ?? candidate.over) ? null : "partial";
}

function rank() {
  let best = null;
  for (const candidate of run.candidates) {
    const unranked = (candidate.unranked = whyUnranked(candidate));
    candidate.fitness = unranked ? null : fitness(candidate.score);
    const parents = candidate.parents.map((each) => run.candidates[each].fitness);
    const toBeat = Math.max(...parents.filter((each) => each != null));
    candidate.gain = unranked || toBeat === -Infinity ? null : candidate.fitness - toBeat;
    // A minimal patch may outscore the winner, but it does not move `best`.
    const competes = !unranked && candidate.operator !== "ablate";
    candidate.isRecord = competes && (best == null || candidate.fitness > best);
    candidate.advance = candidate.isRecord && best != null ? candidate.fitness - best : 0;
    if (candidate.isRecord) best = candidate.fitness;
  }
}

/** The winner's path follows first parents. Its ancestors include what was merged in. */
function traceWinner() {
  for (const each of run.candidates) each.isAncestor = each.onPath = each === run.winner;
  for (let generation = run.winner?.generation ?? 0; generation > 0; generation--) {
    const { isAncestor, onPath, parents } = run.candidates[generation];
    for (const [index, parent] of parents.entries()) {
      run.candidates[parent].isAncestor ||= isAncestor;
      run.candidates[parent].onPath ||= onPath && index === 0;
    }
  }
}

const hasFailed = (candidate) => !["ok", "pending"].includes(candidate.status);
const nameOf = (candidate) => `gen_${candidate.generation}`;

/** The name of a CSS variable. */
function operatorColor(operator) {
  const index = run.operators.indexOf(operator);
  return index < 0 ? "--muted" : `--series-${index % SERIES_COLORS}`;
}

function operatorLabel(operator) {
  const dot = styled(el("i.dot"), { background: `var(${operatorColor(operator)})` });
  return el("span.operator", dot, operator);
}

/** A score, marked if it has no rank, or the status that stands for it. */
function scoreLabel(candidate) {
  const { score, status, unranked, over } = candidate;
  if (score == null) return badge(status, hasFailed(candidate) ? "bad" : "");
  if (!unranked) return el("span", figure(score));
  const why = unranked === "old" ? "By an older evaluator" : `Over ${over}, unlike the winner's`;
  return el(
    "span.muted",
    { title: `${why}, so it has no rank` },
    figure(score, 4),
    badge(unranked),
  );
}

/** A gain in fitness, shown as the change in score. */
function gainLabel(gain) {
  const tone = gain > 0 ? "better" : "muted";
  return el(`span.${tone}`, gain == null ? "" : signed(fitness(gain)));
}

/** The address holds the selection, so the back button and bookmarks work. */
function select(candidate) {
  location.hash = nameOf(candidate);
}

const candidateLink = (generation) => el("a", { href: `#gen_${generation}` }, `gen_${generation}`);
