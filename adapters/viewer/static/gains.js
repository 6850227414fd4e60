// What each operator and model gained for its cost.
"use strict";

const GROUPINGS = { Operator: ["operator"], Model: ["model"], Both: ["operator", "model"] };
const SPENT = ["refused", "calls", "input_tokens", "output_tokens", "cost", "unpriced_calls"];

let grouping = "Operator";
/** The answer to `spending`, once it has come. */
let spending = null;

function tallyGains() {
  const groups = new Map();
  const groupOf = (source) => {
    const names = Object.fromEntries(GROUPINGS[grouping].map((field) => [field, source[field]]));
    const key = JSON.stringify(names);
    const zeros = [...SPENT, "made", "failed", "better", "records", "gain"].map((name) => [
      name,
      0,
    ]);
    if (!groups.has(key)) groups.set(key, { ...names, ...Object.fromEntries(zeros) });
    return groups.get(key);
  };
  const batches = Map.groupBy(run.candidates.slice(1), (each) => `${each.operator}\n${each.model}`);
  for (const batch of batches.values()) {
    const group = groupOf(batch[0]);
    for (const candidate of batch) {
      group.made += 1;
      group.failed += hasFailed(candidate);
      group.better += candidate.gain > 0;
      group.records += candidate.advance > 0;
      group.gain += candidate.advance;
    }
  }
  for (const spent of spending ?? []) {
    const group = groupOf(spent);
    for (const name of SPENT) group[name] += spent[name] ?? 0;
  }
  return [...groups.values()].sort((a, b) => b.gain - a.gain || b.made - a.made);
}

function gainColumns(groups) {
  const total = (name) => groups.reduce((sum, group) => sum + group[name], 0);
  const tokens = (group) => group.input_tokens + group.output_tokens;
  const share = (group) => group.gain / (total("gain") || 1);
  const meter = (group) => el("span.meter", styled(el("i"), { width: `${100 * share(group)}%` }));
  const isPriced = (group) => group.cost > 0 && !group.unpriced_calls;
  const cost = (group) => {
    if (!group.unpriced_calls) return dollars(group.cost);
    return group.cost ? `over ${dollars(group.cost)}` : "unknown";
  };
  const per = (group, amount) => signed(fitness(group.gain / amount));
  return [
    ["Made", (group) => count(group.made)],
    ["Refused", (group) => (spending ? count(group.refused) : "…")],
    ["Failed", (group) => count(group.failed)],
    ["Beat parent", (group) => (group.made ? percent(group.better / group.made) : "–")],
    ["New bests", (group) => count(group.records)],
    ["Gain", (group) => [gainLabel(group.gain), meter(group)]],
    total("calls") && ["Tokens", (group) => compact(tokens(group))],
    total("cost") && ["Cost", cost],
    total("cost") && ["Gain per $", (group) => (isPriced(group) ? per(group, group.cost) : "–")],
    total("calls") &&
      !total("cost") && [
        "Per M tokens",
        (group) => (tokens(group) ? per(group, tokens(group) / 1e6) : "–"),
      ],
  ].filter(Boolean);
}

function drawGains() {
  const groups = tallyGains();
  const columns = gainColumns(groups);
  const fields = GROUPINGS[grouping];
  const label = (group, field) =>
    field === "operator"
      ? operatorLabel(group.operator)
      : (group.model ?? el("span.muted", "none"));
  const head = el(
    "tr",
    fields.map((field) => el("th.name", field)),
    columns.map(([name]) => el("th.number", name)),
  );
  const lines = groups.map((group) =>
    el(
      "tr",
      fields.map((field) => el("td", label(group, field))),
      columns.map(([, cell]) => el("td.number", cell(group))),
    ),
  );
  fill(find("#gains .content"), el("table", el("thead", head), el("tbody", lines)));

  const choose = (name) => {
    grouping = name;
    drawGains();
  };
  const hasModels = spending?.some((each) => each.model);
  refill(find("#gains .controls"), hasModels && choices(Object.keys(GROUPINGS), grouping, choose));
  fill(
    find("#gains .note"),
    "Gain is how far these candidates moved the best score.",
    hasModels && " Cost includes refused proposals, but not evaluation.",
  );
}
