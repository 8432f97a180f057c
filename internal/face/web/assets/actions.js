// Buttons and forms with data-post call the API. data-body is sent as it is, and a form's fields as parameters.
// Success is told by data-done, or by the function in replies that data-reply names.

import { call } from "./api.js";
import { focusFirst, html, on, prose, say } from "./dom.js";
import { refreshAfterAction } from "./live.js";

const noticeTime = 6000;

// notify shows a message for a while, or if it needs reading, until it is closed.
export function notify(text, { failure = false, stays = failure } = {}) {
  const came = document.activeElement;
  const close = html("button", { class: "link", "aria-label": "Close" }, "✕");
  const notice = html("div", failure ? { role: "alert" } : {}, html("p", {}, ...prose(text)), close);
  close.onclick = () => {
    if (document.activeElement === close) focusFirst(came, document.querySelector("h1"));
    notice.remove();
  };
  document.getElementById("notices").replaceChildren(notice);
  if (!stays) setTimeout(close.onclick, noticeTime);
}

const wallClock = (time) => time.slice(0, 16).replace("T00:00", "").replace("T", " ");

export const replies = {
  backfill({ run, summary }) {
    notify(run ? `Started run ${run.id}: ${summary}.` : `Nothing to run: ${summary}.`);
  },
  freeze({ frozen_until: until, behind, future, unsettled, unsettled_count: count }) {
    const lines = [`Frozen until ${wallClock(until)}.`];
    if (future) lines.push("That time is in the future, so there will be no rows from now until then. Unfreeze undoes this.");
    if (behind) lines.push("Changes before that time had not been taken in, and are now held. To include them, unfreeze, wait, and freeze again.");
    if (count) lines.push(`These counters have no reading past the cut yet, so they lack their last step: ${unsettled.slice(0, 10).join(", ")}${count > 10 ? ` and ${count - 10} more` : ""}.`);
    notify(lines.join(" "), { stays: lines.length > 1 });
  },
  rewind({ to, dependents, frozen_until: frozen, expired_until: expired }) {
    const others = dependents.length ? `, and with it ${dependents.join(", ")}` : "";
    const lines = [`Rewound to ${wallClock(to)}${others}.`];
    if (frozen) lines.push(`Buckets frozen until ${wallClock(frozen)} are kept.`);
    if (expired) lines.push(`Buckets before ${wallClock(expired)} are kept where the source has expired.`);
    notify(lines.join(" "), { stays: lines.length > 1 });
  },
};

// act marks a button or form as busy, and keeps it from acting again, until the page shows what came of its work.
// After a refusal it can act again at once.
export async function act(source, work, fail = (text) => notify(text, { failure: true })) {
  if (source.ariaBusy) return;
  source.ariaBusy = true;
  try {
    await work();
    await refreshAfterAction();
  } catch (error) {
    fail(error.message);
    refreshAfterAction();
  }
  source.ariaBusy = null;
}

async function post(source, parameters = "") {
  const { post: path, body, done, reply } = source.dataset;
  const answer = await call(path + parameters, { method: "POST", body });
  source.closest("dialog")?.close();
  if (reply) replies[reply](answer);
  else if (done) notify(done);
}

// By the second click of a double one, the first may have ended, and put another button under the pointer.
document.addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest(".buttons")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

on(document, "click", "button[data-post]", (_, button) => act(button, () => post(button)));

on(document, "submit", "form[data-post]", (event, form) => {
  event.preventDefault();
  act(form, () => post(form, `?${new URLSearchParams(new FormData(form))}`), (text) => say(form.querySelector(".error"), text));
});

on(document, "click", "[data-opens]", (_, button) => {
  const dialog = document.getElementById(button.dataset.opens);
  say(dialog.querySelector(".error"));
  dialog.showModal();
});

on(document, "click", "[data-closes]", (_, button) => button.closest("dialog").close());
