// Keeps the page fresh, and searches as you type. The server renders everything: this only swaps
// in its <main>. Without scripts the page still works, by reloading.
"use strict";

const search = document.querySelector("input[name=q]");
const pause = document.getElementById("pause");
const offline = document.getElementById("offline");
const REFRESH_MS = 1000 * document.body.dataset.refresh;
const TYPING_MS = 200;
const TIMEOUT_MS = 20000;

const chosen = new Map(); // By id: whether the reader has opened or closed a <details>.
let latest = 0; // Only the answer to the latest request is shown.
let paused = false;
let timer;

function schedule(action, delay) {
  clearTimeout(timer);
  timer = setTimeout(action, delay);
}

function refresh() {
  const isCopying = !getSelection().isCollapsed && document.activeElement !== search;
  if (paused || document.hidden || isCopying) schedule(refresh, REFRESH_MS);
  else load();
}

async function load() {
  const request = ++latest;
  const page = await fetchPage().catch(() => null);
  if (request !== latest) return;
  offline.hidden = page !== null;
  if (page) show(page);
  else document.title = "No answer · svcmirror";
  schedule(refresh, REFRESH_MS);
}

async function fetchPage() {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  return reply.ok ? new DOMParser().parseFromString(await reply.text(), "text/html") : null;
}

function show(page) {
  const focused = document.activeElement.closest("main [id]");
  const wasSummary = document.activeElement.matches("summary");
  for (const details of page.querySelectorAll("details")) {
    details.open = chosen.get(details.id) ?? details.open;
  }
  document.querySelector("main").replaceWith(page.querySelector("main"));
  document.title = page.title;
  const again = focused && document.getElementById(focused.id);
  (wasSummary ? again?.querySelector("summary") : again)?.focus({ preventScroll: true });
}

function searchAfter(delay) {
  latest++;
  schedule(() => {
    // It covers every name, so that no filter hides the one that is looked for.
    const query = search.value ? `?${new URLSearchParams({ q: search.value })}` : "";
    history.replaceState(null, "", location.pathname + query);
    load();
  }, delay);
}

search.addEventListener("input", () => searchAfter(TYPING_MS));
search.form.addEventListener("submit", (event) => {
  event.preventDefault();
  searchAfter(0);
});

document.addEventListener("click", (event) => {
  const details = event.target.closest("summary")?.parentElement;
  if (details) chosen.set(details.id, !details.open);
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && document.activeElement !== search) {
    event.preventDefault();
    search.focus();
  }
});
document.addEventListener("visibilitychange", refresh);

pause.hidden = false;
pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Resume" : "Pause";
  pause.classList.toggle("on", paused);
  refresh();
});

schedule(refresh, REFRESH_MS);
