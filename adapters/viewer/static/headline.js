// The title, the state and the row of figures.
"use strict";

function drawHeadline() {
  const { name, state, reason, description, algorithm } = run.headline;
  document.title = `${name} · Germline`;
  fill(find("#name"), name);
  const tone = { running: "live", finished: "good", failed: "bad" }[state] ?? "";
  const label = state === "running" && !isLive ? "running when saved" : state;
  Object.assign(find("#state"), { textContent: label, className: `badge ${tone}`, hidden: false });
  fill(find("#reason"), [algorithm, reason].filter(Boolean).join(" · ")).title = reason ?? "";
  fill(find("#task .prose"), description);
  find("#task").hidden = !description;
  const tiles = [bestTile, testTile, candidatesTile, timeTile, costTile];
  fill(
    find("#figures"),
    tiles.map((build) => build(run.headline)),
  );
}

function tile(label, value, ...remarks) {
  return el("div.card", el("div.muted", label), el("div.value", value), el("div.muted", remarks));
}

function bestTile({ best_score: best, start_score: start, minimize }) {
  const compared = best != null && start != null && !run.candidates[0].unranked;
  return tile(
    ["Best", minimize && " (lowest)", run.winner && [" · ", candidateLink(run.winner.generation)]],
    figure(best),
    compared && [gainLabel(fitness(best - start)), ` from ${figure(start, 5)}`],
  );
}

function testTile({ test, significant }) {
  if (!test) return null;
  return tile(
    `Test · ${plural(test.tasks, "task")}`,
    `${figure(test.start, 3)} → ${figure(test.winner, 3)}`,
    `95%: ${signed(test.low)} to ${signed(test.high)}`,
    el("div", significant ? "more than chance" : "could be chance"),
  );
}

function candidatesTile({ generations, last_generation: last, state }) {
  const goal = state !== "finished" && last != null && el("span.muted", ` of ${count(last)}`);
  const failed = run.candidates.filter(hasFailed).length;
  return tile("Candidates", [count(generations), goal], `${count(failed)} failed`);
}

function timeTile({ seconds, evaluations }) {
  return tile("Time", duration(seconds), plural(evaluations, "evaluation"));
}

function costTile({ cost, model_calls: calls, unpriced_calls: unpriced, ...usage }) {
  const tokens = `${compact(usage.input_tokens + usage.output_tokens)} tokens`;
  return tile(
    "Cost",
    unpriced && !cost ? "unknown" : dollars(cost),
    calls ? `${plural(calls, "call")}, ${tokens}` : "no model calls",
    unpriced > 0 && el("div", `${count(unpriced)} of unknown price`),
  );
}
