// What the two charts share. Plotly reads markup in its labels, so tooltips and legends are ours.
"use strict";

const cssValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

/** For the one kind of a run's text that Plotly draws: islands' names. */
const plotlyText = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);

class Chart {
  /** `redraw` is called after a zoom, to draw what is now worth drawing. */
  constructor(selector, redraw) {
    this.card = find(selector);
    this.plot = this.card.querySelector(".plot");
    this.redraw = redraw;
    /** The ranges that the user has zoomed to, by axis. */
    this.zoom = {};
  }

  set(part, ...content) {
    refill(this.card.querySelector(part), content);
  }

  draw(traces, { xaxis, yaxis, ...layout }) {
    const axis = { gridcolor: cssValue("--grid"), zeroline: false, automargin: true };
    const isFirst = !this.plot.data;
    const defaults = {
      margin: { l: 62, r: 14, t: 6, b: 26 },
      font: { family: cssValue("--sans"), size: 11, color: cssValue("--muted") },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      showlegend: false,
      hovermode: "closest",
      xaxis: { ...axis, ...xaxis, range: [...xaxis.range] },
      yaxis: { ...axis, ticklabelstandoff: 5, ...yaxis, range: [...yaxis.range] },
    };
    const config = { displayModeBar: false, responsive: true, doubleClick: false, showTips: false };
    Plotly.react(this.plot, traces, { ...defaults, ...layout }, config);
    if (isFirst) this.listen();
  }

  listen() {
    const candidateAt = ({ points }) => run.candidates[points[0].customdata];
    this.plot.on("plotly_click", (event) => select(candidateAt(event)));
    this.plot.on("plotly_hover", (event) => showTooltip(candidateAt(event), event.event));
    this.plot.on("plotly_unhover", hideTooltip);
    this.plot.addEventListener("mouseleave", hideTooltip);
    this.plot.on("plotly_doubleclick", () => this.zoomTo({}));
    this.plot.on("plotly_relayout", (change) => {
      const moved = ["xaxis", "yaxis"].filter((name) => `${name}.range[0]` in change);
      const ranges = moved.map((name) => [name, [...this.plot.layout[name].range]]);
      if (moved.length) this.zoomTo({ ...this.zoom, ...Object.fromEntries(ranges) });
    });
  }

  zoomTo(zoom) {
    this.zoom = zoom;
    this.redraw();
  }

  /** A button that undoes the zoom, if there is one. */
  zoomOut() {
    const isZoomed = Object.keys(this.zoom).length > 0;
    return isZoomed && el("button", { type: "button", onclick: () => this.zoomTo({}) }, "Zoom out");
  }
}

/** A trace with one marker for each candidate. */
function markers(candidates, x, y, marker) {
  return {
    type: "scatter",
    mode: "markers",
    x: candidates.map(x),
    y: candidates.map(y),
    customdata: candidates.map((each) => each.generation),
    hoverinfo: "none",
    marker: { line: { width: 0 }, ...marker },
  };
}

/** One trace for each operator, in its colour. */
function operatorMarkers(candidates, x, y, marker) {
  return [...Map.groupBy(candidates, (each) => operatorColor(each.operator))].map(([name, some]) =>
    markers(some, x, y, { color: cssValue(name), ...marker }),
  );
}

const selectionRing = (candidates, x, y) =>
  markers(candidates, x, y, {
    symbol: "circle-open",
    size: 16,
    color: cssValue("--text"),
    line: { width: 1.5 },
  });

/** Of the candidates in view, at most `limit`: one to a cell, in as fine a grid as allows that. */
function thinned(candidates, x, y, [left, right], [bottom, top], limit) {
  const within = (value, low, high) => value >= low && value <= high;
  let kept = candidates.filter(
    (each) => within(x(each), left, right) && within(y(each), bottom, top),
  );
  for (let cells = 256; kept.length > limit; cells *= 0.8) {
    const cellOf = (each) =>
      Math.floor(((x(each) - left) / (right - left)) * cells * 3) * 1000 +
      Math.floor(((y(each) - bottom) / (top - bottom)) * cells);
    kept = [...new Map(kept.map((each) => [cellOf(each), each])).values()];
  }
  return kept;
}

/** Ticks for an axis of generations, which has no fractions. */
const wholeTicks = ([left, right]) => ({
  tickformat: ",d",
  dtick: right - left < 12 ? 1 : undefined,
});

function padded(low, high, share) {
  const margin = (high - low || Math.abs(high) || 1) * share;
  return [low - margin, high + margin];
}

function showTooltip(candidate, { clientX, clientY }) {
  const tooltip = fill(
    find("#tooltip"),
    el("div.spread", el("b", nameOf(candidate)), scoreLabel(candidate), gainLabel(candidate.gain)),
    el("div", candidate.subject),
    el("div.spread.muted", operatorLabel(candidate.operator), candidate.model),
  );
  tooltip.hidden = false;
  const left = Math.min(clientX + 14, innerWidth - tooltip.offsetWidth - 8);
  const top = Math.min(clientY + 14, innerHeight - tooltip.offsetHeight - 8);
  styled(tooltip, { left: `${left}px`, top: `${top}px` });
}

function hideTooltip() {
  find("#tooltip").hidden = true;
}
