// The panel of the selected candidate.
"use strict";

const PANELS = {
  Results: resultsPanel,
  Changes: changesPanel,
  Files: filesPanel,
  Prompt: promptPanel,
};
const MAX_LINKS = 8;

let panelName = "Results";

function drawDetail() {
  const candidate = run.selected;
  if (!candidate) return fill(find("#detail .about"), note("The run has no candidate yet."));
  drawAbout(candidate);
  const choose = (name) => {
    panelName = name;
    drawPanel(candidate);
  };
  fill(find("#detail .tabs"), choices(Object.keys(PANELS), panelName, choose));
  drawPanel(candidate);
}

function drawPanel(candidate) {
  fill(
    find("#detail .panel"),
    later(() => PANELS[panelName](candidate)),
  ).scrollTop = 0;
}

function drawAbout(candidate) {
  const { generation, operator, model, group, cost, commit } = candidate;
  const children = run.candidates.filter((each) => each.parents.includes(generation));
  const standing = [candidate.over && `Over ${candidate.over}`, candidate.decision];
  const origin = [model, group, `at ${duration(candidate.at ?? 0)}`, cost && dollars(cost)];
  const body = el("p.prose.muted.body");
  const inspirations = el("span");
  fill(
    find("#detail .about"),
    el(
      "div.spread",
      el("h2", nameOf(candidate)),
      candidate === run.winner && badge("★ winner", "warn"),
      el("span.grow"),
      gainLabel(candidate.gain),
      el("span.value", scoreLabel(candidate)),
    ),
    el("p.subject", candidate.subject),
    body,
    el(
      "div.facts",
      operatorLabel(operator),
      origin.filter(Boolean).map((fact) => el("span", fact)),
      el("code", { title: commit }, commit.slice(0, 10)),
    ),
    el(
      "div.facts",
      standing.filter(Boolean).map((fact) => el("span", fact)),
    ),
    el(
      "div.facts",
      relatives("From", candidate.parents),
      inspirations,
      relatives(
        "Led to",
        children.map((each) => each.generation),
      ),
    ),
  );
  // If this fails, the panel below says why.
  load(`candidate/${generation}`).then(
    (more) => {
      fill(body, more.body);
      fill(inspirations, relatives("Inspired by", more.inspirations));
    },
    () => {},
  );
}

function relatives(label, generations) {
  const links = generations.slice(0, MAX_LINKS).map((each) => [" ", candidateLink(each)]);
  const others = generations.length - links.length;
  return links.length > 0 && el("span", label, links, others > 0 && ` and ${count(others)} more`);
}
