// Building elements. Strings only ever become text nodes, so nothing in a run can become markup.
"use strict";

const find = (selector) => document.querySelector(selector);

/** `el("td.number", {title: "…"}, "text", child)`. The properties are optional. */
function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return fill(element, children);
}

/** Replace an element's children. Absent and false ones are skipped. */
function fill(element, ...children) {
  const present = (child) => child != null && child !== false && child !== "";
  element.replaceChildren(...children.flat(Infinity).filter(present));
  return element;
}

/** Like `fill`, but content that has not changed stays, and so keeps the keyboard's focus. */
function refill(element, ...children) {
  const fresh = fill(element.cloneNode(), children);
  if (!fresh.isEqualNode(element)) element.replaceChildren(...fresh.childNodes);
}

function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

const badge = (text, kind = "") => el(`span.badge.${kind}`, text);
const note = (text) => el("p.note", text);
const textBlock = (text, kind = "") => el(`pre.text.${kind}`, text);
const section = (title, ...body) => el("section", el("h3", title), body);

/** Buttons of which one is pressed. */
function choices(labels, chosen, onChoose) {
  const press = (label) => {
    for (const each of buttons) each.ariaPressed = each.textContent === label;
  };
  const buttons = labels.map((label) => {
    const onclick = () => {
      press(label);
      onChoose(label);
    };
    return el("button", { type: "button", onclick }, label);
  });
  press(chosen);
  return el("div.choices", { role: "group" }, buttons);
}

/** An element that fills itself when `build` is done, or says why it could not. */
function later(build) {
  const holder = el("div", { ariaBusy: true });
  build()
    .then((content) => fill(holder, content))
    .catch((error) => {
      fill(holder, el("p.notice", error.message));
      if (!(error instanceof Unavailable)) throw error;
    })
    .finally(() => (holder.ariaBusy = false));
  return holder;
}

/** A fold whose content is built when it is first opened. */
function fold(summary, build, open = false) {
  const details = el("details", { open }, el("summary", summary));
  const load = () => details.append(later(async () => build()));
  if (open) load();
  else details.addEventListener("toggle", load, { once: true });
  return details;
}

/** Put a long list into `holder` a page at a time. */
function paged(holder, items, build, size = 200) {
  let shown = 0;
  const more = el("button.more", { type: "button", onclick: extend });
  function extend() {
    holder.append(...items.slice(shown, shown + size).map(build));
    shown += size;
    more.hidden = shown >= items.length;
    more.textContent = `Show more (${count(items.length - shown)} left)`;
  }
  extend();
  return [holder, more];
}
