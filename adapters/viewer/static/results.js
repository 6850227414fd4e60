// A candidate's evaluations: metrics, pictures, feedback, per-task results and transcripts.
"use strict";

const MAX_PICTURES = 12;

async function resultsPanel(candidate) {
  const { evaluations } = await load(`candidate/${candidate.generation}`);
  if (!evaluations.length) return note("It has not been evaluated.");
  const { current = [], old = [] } = Object.groupBy(evaluations, (each) =>
    isCurrent(each) ? "current" : "old",
  );
  const isProgram = current.length > 0 && current[0].task_id == null;
  const list = async () => evaluationList(current, await parentScores(candidate));
  return [
    isProgram && current.length > 1 && note(`This is ${jobName(current[0])}. All are below.`),
    isProgram && (await evaluationView(current[0])),
    isProgram && current.length > 1 && section("Samples", await list()),
    !isProgram && current.length > 0 && (await list()),
    old.length > 0 &&
      section("Not ranked: by an older evaluator, or withdrawn", evaluationList(old, new Map())),
  ];
}

const isCurrent = (evaluation) =>
  !evaluation.void && evaluation.evaluator === run.headline.evaluator;
const jobName = ({ task_id: task, sample }) =>
  task == null ? `sample ${sample}` : task + (sample ? `, sample ${sample}` : "");

/** The first parent's score on each job, if the page can have them. */
async function parentScores({ parents: [parent] }) {
  const found = parent != null && (await load(`candidate/${parent}`).catch(() => null));
  const evaluations = found ? found.evaluations.filter(isCurrent) : [];
  return new Map(evaluations.map((each) => [jobName(each), each.score]));
}

function evaluationList(evaluations, earlier) {
  const gainOf = (each) => {
    const before = earlier.get(jobName(each));
    return before == null || each.score == null ? null : fitness(each.score - before);
  };
  const build = (each) => {
    const gain = gainOf(each);
    const summary = [
      el("code", jobName(each)),
      el("span.grow.muted.asked", each.asked),
      each.status !== "ok" && badge(each.status, "bad"),
      Boolean(gain) && el(`span.${gain > 0 ? "better" : "worse"}`, signed(fitness(gain))),
      el("span.number", figure(each.score, 4)),
    ];
    return fold(summary, () => evaluationView(each));
  };
  const filters = {
    All: evaluations,
    "Better than parent": evaluations.filter((each) => gainOf(each) > 0),
    Worse: evaluations.filter((each) => gainOf(each) < 0),
    Failed: evaluations.filter((each) => each.status !== "ok"),
  };
  const lists = new Map(
    Object.entries(filters)
      .filter(([, some]) => some.length)
      .map(([name, some]) => [`${name} (${count(some.length)})`, some]),
  );
  const list = el("div.evaluations");
  const show = (label) => fill(list, paged(el("div"), lists.get(label), build));
  const labels = [...lists.keys()];
  return [el("div.picker", choices(labels, labels[0], show)), show(labels[0])];
}

async function evaluationView({ link }) {
  const attempt = await load(link);
  const pictures = attempt.artifacts.filter((each) => each.is_picture).slice(0, MAX_PICTURES);
  const showPicture = ({ link, name }) =>
    later(async () => pictureView((await load(link)).picture, name));
  const privacy = badge("never shown to a model", "warn");
  return [
    attempt.error_message && section("Error", textBlock(attempt.error_message, "bad")),
    pictures.length > 0 && el("div.pictures", pictures.map(showPicture)),
    valuesView("Metrics", attempt.metrics),
    valuesView(["Private metrics", privacy], attempt.private_metrics),
    attempt.feedback && section("Feedback", el("p.prose", attempt.feedback)),
    valuesView("Scores by task", attempt.task_scores),
    attempt.output && section("Output", textBlock(attempt.output)),
    transcriptView(attempt.messages),
    attempt.artifacts.length > 0 &&
      section("Result files", paged(el("div"), attempt.artifacts, artifactView)),
    note(`Evaluated in ${usageText(attempt)}.`),
  ];
}

function valuesView(title, values) {
  const entries = Object.entries(values);
  const build = ([name, value]) => el("div", el("dt", name), el("dd", valueText(value)));
  return entries.length > 0 && section(title, paged(el("dl.values"), entries, build));
}

function artifactView({ name, size, link, omitted }) {
  const summary = [el("code.grow", name), el("span.muted", bytes(size))];
  const content = async () => contentView(await load(link), name);
  return fold(summary, omitted ? () => note(`Not kept in the store: ${omitted}.`) : content);
}
