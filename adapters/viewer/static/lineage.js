// The lineage graph.
"use strict";

const MAX_LINEAGE_NODES = 1000;
const NEARBY = 200;

const lineageChart = new Chart("#lineage", drawLineage);
let lineageScope = null;
let lineageCentre = 0;

function drawLineage() {
  const lanes = layOutLanes();
  const last = Math.max(1, run.candidates.length - 1);
  const scope = lineageScope ?? (last > 2 * NEARBY ? "Near selection" : "Whole run");
  const range = lineageChart.zoom.xaxis ?? lineageRange(scope, last);
  const heights = [0, lanes.length || 1];
  const [x, y] = [(each) => each.generation, (each) => each.height];

  let nodes = thinned(run.candidates, x, y, range, heights, Infinity);
  const isCrowded = nodes.length > MAX_LINEAGE_NODES;
  if (isCrowded)
    nodes = thinned(
      nodes.filter((each) => each.onPath),
      x,
      y,
      range,
      heights,
      120,
    );
  const size = nodes.length > 400 ? 4.5 : nodes.length > 80 ? 6 : 9;
  const kinds = Map.groupBy(nodes, (each) => {
    if (hasFailed(each)) return "failed";
    return each.isAncestor ? "ancestor" : "other";
  });
  const ofKind = (kind) => kinds.get(kind) ?? [];
  const only = (candidate) => (candidate ? [candidate] : []);
  const failure = {
    symbol: "x-thin",
    size: size - 1,
    line: { width: 1.2, color: cssValue("--bad") },
  };
  const traces = [
    ...operatorMarkers(ofKind("other"), x, y, { size, opacity: 0.55 }),
    markers(ofKind("failed"), x, y, failure),
    ...operatorMarkers(ofKind("ancestor"), x, y, { size: size + 2 }),
    markers(only(run.winner), x, y, { symbol: "star", size: 12, color: cssValue("--path") }),
    selectionRing(only(run.selected), x, y),
  ];
  const height = Math.min(640, Math.max(250, 32 + 64 * lanes.length));
  styled(lineageChart.plot, { height: `${height}px` });
  lineageChart.draw(traces, {
    height,
    xaxis: { range, showgrid: false, ...wholeTicks(range) },
    yaxis: {
      range: heights,
      fixedrange: true,
      showgrid: false,
      tickvals: lanes.map((lane) => lane.bottom + 0.5),
      ticktext: lanes.map((lane) => plotlyText(lane.name)),
    },
    shapes: [...lanes.map(laneShape), ...edgeShapes(range, isCrowded)],
  });

  const choose = (name) => {
    lineageScope = name;
    lineageChart.zoomTo({});
  };
  const scopes = last > NEARBY && choices(["Whole run", "Near selection"], scope, choose);
  lineageChart.set(".controls", lineageChart.zoomOut(), scopes);
  const keys = {
    path: "winner's path",
    ancestry: "merged into it",
    merge: "merge",
    cross: "failed",
  };
  const legend = Object.entries(keys).map(([key, text]) => el("span", el(`i.key.${key}`), text));
  lineageChart.set(".legend", legend);
  lineageChart.set(
    ".note",
    isCrowded && "Only the winner's path fits. Drag to zoom in on the rest.",
  );
}

function lineageRange(scope, last) {
  if (scope === "Whole run") return padded(0, last, 0.015);
  // Only a selection near the edge moves the view, so that nodes do not jump from under a click.
  const selected = run.selected?.generation ?? 0;
  if (Math.abs(selected - lineageCentre) > 0.45 * NEARBY) lineageCentre = selected;
  const right = Math.min(last, Math.max(NEARBY, lineageCentre + NEARBY / 2));
  return padded(Math.max(0, right - NEARBY), right, 0.015);
}

function laneShape({ bottom }) {
  const box = { xref: "paper", x0: 0, x1: 1, y0: bottom + 0.04, y1: bottom + 0.96 };
  return {
    type: "rect",
    layer: "below",
    fillcolor: cssValue("--well"),
    line: { width: 0 },
    ...box,
  };
}

/** One SVG path for each kind of edge, as thousands of separate lines would be slow. */
function edgeShapes([left, right], pathOnly) {
  const styles = {
    plain: { color: cssValue("--edge"), width: 0.8 },
    merge: { color: cssValue("--edge"), width: 0.8, dash: "3px,2px" },
    ancestry: { color: cssValue("--ancestry"), width: 1.2 },
    mergedIn: { color: cssValue("--ancestry"), width: 1.2, dash: "3px,2px" },
    path: { color: cssValue("--path"), width: 2.4 },
  };
  const curves = Object.fromEntries(Object.keys(styles).map((kind) => [kind, []]));
  for (const child of run.candidates.slice(Math.max(0, Math.ceil(left)))) {
    for (const [index, generation] of child.parents.entries()) {
      const kind = edgeKind(child, index > 0);
      const isShown =
        kind === "path" || (!pathOnly && (child.generation <= right || generation >= left));
      if (isShown && generation <= right)
        curves[kind].push(curve(run.candidates[generation], child));
    }
  }
  return Object.entries(styles)
    .filter(([kind]) => curves[kind].length)
    .map(([kind, line]) => ({ type: "path", layer: "below", path: curves[kind].join(""), line }));
}

function edgeKind(child, isMerge) {
  if (!child.isAncestor) return isMerge ? "merge" : "plain";
  return isMerge ? "mergedIn" : child.onPath ? "path" : "ancestry";
}

function curve(parent, child) {
  const [from, to] = [parent.height.toFixed(4), child.height.toFixed(4)];
  const middle = (parent.generation + child.generation) / 2;
  return `M${parent.generation},${from}C${middle},${from} ${middle},${to} ${child.generation},${to}`;
}
