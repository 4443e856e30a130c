// Keeps a page's live parts up to date by asking for the page again. Everything else works without it.
"use strict";

const FOCUSABLE = "a, button, input, select, summary, [tabindex]";

// What was said of the last action must not be read as said of something new.
const forget = () => document.getElementById("done")?.classList.add("spent");

// Nothing moves under a finger: what is new goes last, and what has ended stays, out of use.
function append(part, fresh) {
  const ids = new Set([...fresh.children].map((child) => child.id));
  for (const child of part.children) child.inert = !ids.has(child.id);
  for (const child of fresh.querySelectorAll(":scope > [id]")) {
    if (document.getElementById(child.id)) continue;
    part.append(child);
    if (child.id !== "none") forget();
  }
}

function replace(part, fresh) {
  // A part with a key holds forms, and stays as it is until that changes.
  if (part.dataset.key && part.dataset.key === fresh.dataset.key) return;
  if (part.dataset.key) forget();
  if (part.isEqualNode(fresh) || getSelection().containsNode(part, true) && !getSelection().isCollapsed) return;
  const focused = [...part.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  const scrolled = [...part.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  part.replaceWith(fresh);
  fresh.querySelectorAll(FOCUSABLE)[focused]?.focus({ preventScroll: true });
  fresh.querySelectorAll(".scroll").forEach((box, index) => box.scrollTo(scrolled[index] ?? 0, 0));
}

async function refresh() {
  const response = await fetch(location.href, { redirect: "error", signal: AbortSignal.timeout(30000) });
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live], [data-follow]")) {
    const fresh = page.getElementById(part.id);
    if (fresh) ("append" in part.dataset ? append : replace)(part, fresh);
  }
}

async function watch() {
  for (let live; (live = document.querySelector("[data-live]")); ) {
    await new Promise((woken) => setTimeout(woken, live.dataset.live * 1000));
    if (!document.hidden) document.getElementById("behind").hidden = await refresh().then(() => true, () => false);
  }
}

document.addEventListener("submit", ({ submitter }) => {
  if (submitter?.dataset.busy) submitter.textContent = submitter.dataset.busy;
});
watch();
