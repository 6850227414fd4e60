// The prompts and replies that made a candidate, and agents' transcripts.
"use strict";

async function promptPanel(candidate) {
  const entries = await load(`calls/${candidate.generation}`);
  const calls = entries.filter((each) => "prompt" in each);
  const refusals = entries.filter((each) => "refused" in each);
  if (!calls.length) return note("No model was called to make this candidate.");
  const title = ({ worker, reply }, index) => [
    el("b.grow", calls.length > 1 ? `Call ${index + 1} to ${worker}` : worker),
    el("span.muted", usageText(reply)),
  ];
  return [
    calls.map((call, index) =>
      fold(title(call, index), () => callView(call), call === calls.at(-1)),
    ),
    refusals.length > 0 &&
      section(
        "Refused in this step",
        refusals.map((each) => textBlock(each.refused, "bad")),
      ),
  ];
}

function callView({ system, prompt, reply }) {
  return [
    system && section("System prompt", textBlock(system, "short")),
    section("Prompt", textBlock(prompt)),
    reply.output &&
      section(["Reply", reply.truncated && badge("cut off", "warn")], textBlock(reply.output)),
    reply.error_message && section("Error", textBlock(reply.error_message, "bad")),
    transcriptView(reply.messages, false),
  ];
}

function usageText({ seconds, usage }) {
  const tokens = `${count(usage.input_tokens)} tokens in, ${count(usage.output_tokens)} out`;
  const parts = [duration(seconds), usage.calls && tokens, usage.cost && dollars(usage.cost)];
  return parts.filter(Boolean).join(" · ");
}

function transcriptView(messages, open = true) {
  const title = `Transcript of ${plural(messages.length, "message")}`;
  return messages.length > 0 && fold(title, () => paged(el("div"), messages, messageView), open);
}

/** A chat message. What is not its role or its content, such as tool calls, is shown by name. */
function messageView({ role = "message", content, ...rest }) {
  const parts = [content ?? []].flat().map((part) => valueText(part?.text ?? part));
  const extras = Object.entries(rest).filter(([, value]) => value != null);
  return section(
    valueText(role),
    parts.filter(Boolean).map((text) => textBlock(text)),
    extras.map(([name, value]) => textBlock(`${name}: ${valueText(value)}`, "muted")),
  );
}
