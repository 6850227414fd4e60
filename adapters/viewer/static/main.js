// Starting the page, and following a live run.
"use strict";

const POLL_MILLISECONDS = 1000;
/** A page waits this many times as long as it last spent drawing, so it always feels idle. */
const REST_PER_DRAW = 8;

let isPressed = false;
let isSpendingDue = false;
let chartsTimer = null;

function drawCharts() {
  drawProgress();
  drawLineage();
}

/** Without a choice in the address, the selection follows the winner. Says whether it moved. */
function updateSelection() {
  const [before, chosen] = [run.selected, location.hash.match(/^#gen_(\d+)$/)?.[1]];
  run.selected = run.candidates[chosen] ?? run.winner;
  return run.selected !== before;
}

function showNotice(text) {
  fill(find("#notice"), text).hidden = !text;
}

/** Draw what is new since `cursor`, and return the next cursor and how long drawing took. */
async function refresh(cursor) {
  const answer = await load(`run/${cursor}`);
  showNotice(answer.left_out);
  const isNews =
    answer.rows.length || JSON.stringify(answer.headline) !== JSON.stringify(run.headline);
  // Redrawing would drop a click or a drag that is under way.
  if (!isNews || (isPressed && run.headline)) return { cursor, took: 0 };
  const began = performance.now();
  const isNewState = answer.headline.state !== run.headline?.state;
  const changed = absorb(answer);
  const hasMoved = updateSelection();
  drawHeadline();
  if (changed.length || hasMoved || isNewState) {
    drawCharts();
    drawTable();
    drawGains();
  }
  if (changed.includes(run.selected) || hasMoved || isNewState) drawDetail();
  isSpendingDue = true;
  return { cursor: answer.cursor, took: performance.now() - began };
}

async function refreshSpending() {
  if (!isSpendingDue || isPressed) return;
  isSpendingDue = false;
  spending = await load("spending");
  drawGains();
}

/** Call `work` again and again on a live page, for as long as it can be seen. */
async function follow(work) {
  for (let isFirst = true; isFirst || isLive; isFirst = false) {
    let took = 0;
    try {
      if (isFirst || !document.hidden) took = (await work()) ?? 0;
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
      showNotice(error.message);
    }
    if (!isLive) return;
    await new Promise((wake) =>
      setTimeout(wake, Math.max(POLL_MILLISECONDS, took * REST_PER_DRAW)),
    );
  }
}

function startThemes() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = (isDark) => {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    if (run.headline) drawCharts();
  };
  system.onchange = () => apply(system.matches);
  find("#theme").onclick = () => apply(document.documentElement.dataset.theme !== "dark");
  apply(system.matches);
}

function start() {
  startThemes();
  startTable();
  addEventListener("pointerdown", (event) => (isPressed = event.button === 0), true);
  for (const name of ["pointerup", "pointercancel", "blur"]) {
    addEventListener(name, () => (isPressed = false));
  }
  addEventListener("hashchange", () => {
    if (!run.headline || !updateSelection()) return;
    drawDetail();
    drawLines();
    // The charts are the slow part, so they wait until the selection rests.
    clearTimeout(chartsTimer);
    chartsTimer = setTimeout(drawCharts, 120);
  });
  // A new winner must not take away what someone is reading.
  find("#detail").onpointerdown = () => {
    if (run.selected && !location.hash) location.replace(`#${nameOf(run.selected)}`);
  };
  let cursor = 0;
  let spendingLoop = null;
  follow(async () => {
    const result = await refresh(cursor);
    cursor = result.cursor;
    // On its own, as the first answer reads the whole journal.
    spendingLoop ??= follow(refreshSpending);
    return result.took;
  });
}

start();
