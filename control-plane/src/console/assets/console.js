// Keeps a page's live parts up to date by asking for the page again. Everything else works without it.
"use strict";

const FOCUSABLE = "a, button, input, select, summary, [tabindex]";
const DECIDING = "main form[method=post] :is(button, .tick)";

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
  // A key that is held down must not go on to another decision.
  const successor = fresh.querySelectorAll(FOCUSABLE)[focused];
  if (!successor?.closest("form[method=post]")) successor?.focus({ preventScroll: true });
  fresh.querySelectorAll(".scroll").forEach((box, index) => box.scrollTo(scrolled[index] ?? 0, 0));
}

// Has each decision's control that an update moves wait again, as the stylesheet has a new one wait.
function settleAfter(update) {
  const place = (control) => control.getBoundingClientRect();
  const before = new Map([...document.querySelectorAll(DECIDING)].map((control) => [control, place(control)]));
  update();
  for (const [control, was] of before) {
    const is = place(control);
    if (Math.hypot(is.x - was.x, is.y - was.y) < 1) continue;
    control.style.animation = "none";
    // Measuring it ends the old animation.
    place(control);
    control.style.animation = "";
  }
}

async function refresh() {
  const response = await fetch(location.href, { redirect: "error", signal: AbortSignal.timeout(30000) });
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  settleAfter(() => {
    for (const part of document.querySelectorAll("[data-live], [data-follow]")) {
      const fresh = page.getElementById(part.id);
      if (fresh) ("append" in part.dataset ? append : replace)(part, fresh);
    }
  });
}

async function watch() {
  for (let live; (live = document.querySelector("[data-live]")); ) {
    await new Promise((woken) => setTimeout(woken, live.dataset.live * 1000));
    if (!document.hidden) document.getElementById("behind").hidden = await refresh().then(() => true, () => false);
  }
}

// On loopback a session's pages lie under a path of its own. Storage, unlike a cookie, belongs to one port, so it can
// lead a plain link or a bookmark there. Only a page that is signed in stores the path, so this cannot loop.
function resume() {
  const home = document.querySelector(".side .brand")?.pathname;
  if (home) return localStorage.setItem("home", home);
  const [last, next] = [localStorage.getItem("home"), document.getElementById("resume")?.dataset.next];
  localStorage.removeItem("home");
  if (last && last !== "/console" && next) location.replace(next.replace("/console", last));
}

document.addEventListener("submit", ({ submitter }) => {
  if (submitter?.dataset.busy) submitter.textContent = submitter.dataset.busy;
});
// A file that is picked fills its form's text area.
for (const picker of document.querySelectorAll("input[data-into]")) {
  picker.hidden = false;
  picker.addEventListener("change", async () => {
    picker.form.elements[picker.dataset.into].value = (await picker.files[0]?.text()) ?? "";
  });
}

// Going back to a page that answered a form then loads the form's own page, and sends nothing again.
history.replaceState(null, "", location.href);

// A page that the browser has kept for its Back button may no longer be true.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

watch();
resume();
