// The best score so far, and every ranked score, against candidates, time or cost.
"use strict";

const MAX_SCORE_MARKERS = 1000;

const progressChart = new Chart("#progress", drawProgress);
let progressAxis = "Candidates";

/** For each axis: a candidate's place on it, where it ends, and how its ticks read. */
function progressAxes() {
  const { seconds, cost, generations } = run.headline;
  const [unit, ticksuffix] =
    seconds > 10_800 ? [3600, " h"] : seconds > 300 ? [60, " min"] : [1, " s"];
  return {
    Candidates: { x: (each) => each.generation, end: generations, ticks: wholeTicks },
    Time: { x: (each) => each.at / unit, end: seconds / unit, ticks: () => ({ ticksuffix }) },
    Cost: { x: (each) => each.spent, end: cost, ticks: () => ({ tickprefix: "$" }) },
  };
}

function drawProgress() {
  const axes = progressAxes();
  const { x, end, ticks } = axes[progressAxis];
  const y = (each) => each.score;
  const ranked = run.candidates.filter((each) => !each.unranked);
  const records = ranked.filter((each) => each.isRecord);
  const last = Math.max(end, ...ranked.slice(-1).map(x));
  const xRange = progressChart.zoom.xaxis ?? padded(0, last, 0.015);
  const yRange = progressChart.zoom.yaxis ?? scoreRange(ranked, records);
  const inView = (some, limit) => thinned(some, x, y, xRange, yRange, limit);
  const [all, drawn] = [inView(ranked, Infinity), inView(ranked, MAX_SCORE_MARKERS)];

  const bestLine = {
    type: "scatter",
    mode: "lines",
    x: [...records.map(x), last],
    y: [...records, ...records.slice(-1)].map(y),
    line: { shape: "hv", width: 2, color: cssValue("--path") },
    hoverinfo: "skip",
  };
  const traces = [
    ...operatorMarkers(drawn, x, y, { size: drawn.length > 600 ? 4 : 5.5, opacity: 0.5 }),
    bestLine,
    ...operatorMarkers(inView(records, 100), x, y, { size: 7 }),
    selectionRing(
      ranked.filter((each) => each === run.selected),
      x,
      y,
    ),
  ];
  progressChart.draw(traces, {
    xaxis: { range: xRange, ...ticks(xRange) },
    yaxis: { range: yRange },
  });

  const offered = Object.keys(axes).filter((name) => name !== "Cost" || run.headline.cost > 0);
  const choose = (name) => {
    progressAxis = name;
    progressChart.zoomTo({});
  };
  progressChart.set(".controls", progressChart.zoomOut(), choices(offered, progressAxis, choose));
  progressChart.set(".legend", run.operators.map(operatorLabel));
  progressChart.set(".note", progressNote(ranked.length - all.length, all.length - drawn.length));
}

/** From the start to the best, and as far the other way again: a few dire scores flatten nothing. */
function scoreRange(ranked, records) {
  if (!ranked.length) return [0, 1];
  const sorted = Float64Array.from(ranked, (each) => each.fitness).sort();
  const [best, typical] = [sorted.at(-1), sorted[Math.floor(sorted.length / 10)]];
  const usual = Math.min(typical, records[0].fitness);
  const worst = usual === best ? sorted[0] : sorted.find((each) => each >= 2 * usual - best);
  return padded(...[best, worst].map(fitness).sort((a, b) => a - b), 0.07);
}

function progressNote(outside, hidden) {
  const total = (reason) => run.candidates.filter((each) => each.unranked === reason).length;
  const remarks = [
    [total("old"), "by an older evaluator"],
    [total("partial"), "over other tasks or samples than the winner's"],
    [outside, "outside this view"],
    [hidden, "too close to others until you zoom in"],
  ];
  const said = remarks
    .filter(([number]) => number)
    .map(([n, why]) => `${plural(n, "score")} ${why}`);
  return said.length > 0 && `Not drawn: ${said.join("; ")}.`;
}
