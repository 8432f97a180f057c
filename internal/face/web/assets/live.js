// Keeps the page current, and follows links within it, by fetching it again and changing what differs.

import { latest } from "./api.js";
import { keepingFocus, morph, on } from "./dom.js";
import { watchPulse } from "./pulse.js";

const main = document.querySelector("main");
const retryAfter = 3000;
// What an action sets off can take a while to show, so for some time the page is fetched each second.
const hurry = { lasts: 15000, every: 1000, until: 0 };
let timer;

// onUpdate calls a function now, and after each change of the page.
export function onUpdate(listener) {
  main.addEventListener("update", listener);
  listener();
}

export const refresh = latest(async (signal) => {
  clearTimeout(timer);
  try {
    const response = await fetch(location.href, { signal, headers: { Accept: "text/html" } });
    if (response.redirected) return location.reload(); // the session has ended
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.status >= 500 || !page.querySelector("main")) {
      throw new Error(page.getElementById("problem")?.textContent ?? `The server answers ${response.status}.`);
    }
    document.title = page.title;
    morph(document.querySelector(".top"), page.querySelector(".top"));
    keepingFocus(() => morph(main, page.querySelector("main")));
    sayStale();
    main.dispatchEvent(new Event("update"));
    schedule(Date.now() < hurry.until ? hurry.every : Number(main.dataset.refresh));
  } catch (error) {
    if (signal.aborted) return;
    sayStale(error instanceof TypeError ? "The server does not answer." : error.message);
    schedule(retryAfter);
  }
});

const sayStale = watchPulse(refresh);

export function refreshAfterAction() {
  hurry.until = Date.now() + hurry.lasts;
  return refresh();
}

function schedule(delay) {
  if (delay > 0) timer = setTimeout(() => document.hidden || refresh(), delay);
}

// addressWith returns the page's address with some parameters replaced. An empty value or list takes one out.
export function addressWith(changes) {
  const url = new URL(location.pathname + location.search, location.href);
  for (const [name, values] of Object.entries(changes)) {
    url.searchParams.delete(name);
    for (const value of [values].flat()) if (value) url.searchParams.append(name, value);
  }
  return url;
}

// show changes parameters without a new entry in the history.
export function show(changes) {
  history.replaceState(null, "", addressWith(changes));
  return refresh();
}

// Such a link names only the parameters that it changes.
on(main, "click", "a[data-swap]", async (event, link) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", addressWith(Object.fromEntries(new URL(link.href).searchParams)));
  const goal = link.matches(".cell") ? "#opened > header" : link.hash;
  await refresh();
  if (goal) document.querySelector(goal)?.scrollIntoView({ block: "nearest" });
});

let typing;
function search(event, form) {
  event.preventDefault();
  clearTimeout(typing);
  typing = setTimeout(() => show({ ...Object.fromEntries(new FormData(form)), page: "" }), 200);
}
on(main, "input", "form[data-search]", search);
on(main, "submit", "form[data-search]", search);

addEventListener("popstate", () => refresh());
addEventListener("pageshow", (event) => event.persisted && refresh());
document.addEventListener("visibilitychange", () => document.hidden || refresh());
schedule(Number(main.dataset.refresh));
