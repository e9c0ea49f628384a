// This browser's takes: those on the server, and those on their way to it.

import { address, api, reasonOf, sleep } from "../api.js";
import { $, clock, element, fillList, plural, setText } from "../ui.js";
import { Upload } from "./upload.js";

const BUSY_POLL_MS = 300;
const IDLE_POLL_MS = 2000;
const PATIENCE_MS = 10_000;

/** What happens to a visitor's takes. */
export function keptWords({ takes_folder, limits }) {
  if (takes_folder) return "Nothing leaves this computer.";
  const hours = plural(Number((limits.keep_s / 3600).toPrecision(2)), "hour");
  return `The server keeps each take for ${hours}, and shows it only to this browser.`;
}

/** What is being done to a take, in a word or two, and how far that has come; or null if nothing is. */
export function activity({ upload, state, kind, progress }) {
  if (upload?.problem) return null;
  if (upload?.isGrowing) return { words: "Recording", share: NaN };
  if (upload) return { words: kind === "file" ? "Uploading" : "Saving", share: upload.sent / upload.size };
  if (state === "receiving") return { words: kind === "file" ? "Uploading" : "Recording", share: NaN };
  if (state !== "waiting") return null;
  if (!progress) return { words: "Waiting its turn", share: NaN };
  const { stage, done, total } = progress;
  if (stage === "Tracking" && total && done >= total) return { words: "Solving", share: NaN };
  return { words: stage, share: total ? done / total : NaN };
}

export class Library {
  /** The newest is first. One that this page is sending has `upload`. */
  takes = [];
  /** Why the server cannot be asked, if it cannot. */
  trouble = "";
  #chosen = null;
  #stored = [];
  #server = null;
  #contact = null;
  #asked = 0;
  #answered = 0;
  #askedAt = 0;

  /** `on` has `open(id)`, `changed()`, and `reachable()` for when the server is back. */
  constructor(setup, on) {
    this.on = on;
    const { takes_folder } = setup;
    const place = takes_folder ? ["Takes are kept on this computer, in ", element("code", {}, takes_folder)] : null;
    $("kept").replaceChildren(...(place ?? [keptWords(setup)]));
  }

  set chosen(id) {
    this.#chosen = id;
    this.#list();
  }

  find(id) {
    return this.takes.find((take) => take.id === id);
  }

  async start() {
    await this.#ask();
    this.show();
    this.#poll();
  }

  async refresh() {
    try {
      await this.#ask();
      this.trouble = "";
    } catch (error) {
      this.#reached(error.status);
      this.trouble = reasonOf(error);
    }
    this.show();
  }

  /** Ask the server to do something to a take, such as "cancel". */
  async act(id, action, body) {
    await api(`takes/${id}/${action}`, { method: "POST", body: body && JSON.stringify(body) });
    await this.refresh();
  }

  async delete(id) {
    const upload = Upload.unsent.get(id);
    await upload?.cancel();
    await api(`takes/${id}`, { method: "DELETE" }).catch((error) => {
      if (!upload && error.status !== 404) throw error;
    });
    await this.refresh();
  }

  show() {
    const sending = [...Upload.unsent.values()].map((upload) => {
      const { id, name, kind, problem, createdS } = upload;
      return { id, name, kind, problem, upload, created_s: createdS, revision: null };
    });
    this.takes = [...sending.reverse(), ...this.#stored.filter(({ id }) => !Upload.unsent.has(id))];
    this.#list();
    this.on.changed();
  }

  async #ask() {
    const number = ++this.#asked;
    this.#askedAt = performance.now();
    const { server, run, takes } = await (await api("takes", { signal: AbortSignal.timeout(PATIENCE_MS) })).json();
    if (number < this.#answered) return; // It was overtaken.
    this.#answered = number;
    this.#stored = takes;
    this.#reached(run);
    // Another source or result is at this address now.
    if ((this.#server ??= server) !== server && !Upload.isAnyAtRisk) location.reload();
  }

  /** `contact` is the id of the server's run, the status of its refusal, or nothing if it did not answer. */
  #reached(contact) {
    if (contact && this.#contact !== null && contact !== this.#contact) this.on.reachable();
    this.#contact = contact;
  }

  async #poll() {
    for (;;) {
      await sleep(BUSY_POLL_MS);
      const isBusy = this.#stored.some(activity);
      if (isBusy || performance.now() - this.#askedAt > IDLE_POLL_MS) await this.refresh();
    }
  }

  #list() {
    const makeRow = ({ id }) => {
      const words = element("span", {}, element("b"), element("small"));
      const picture = element("i", {}, element("img", { alt: "", hidden: true }));
      return element("li", {}, element("button", { onclick: () => this.on.open(id) }, picture, words));
    };
    fillList($("takes"), this.takes, makeRow, (row, take) => {
      const picture = row.querySelector("img");
      row.firstChild.setAttribute("aria-current", take.id === this.#chosen);
      row.className = activity(take) ? "busy" : take.problem && take.revision === null ? "failed" : "";
      setText(row.querySelector("b"), take.name);
      setText(row.querySelector("small"), summary(take));
      if (take.revision === null || !picture.hidden) return;
      Object.assign(picture, { src: address(`takes/${take.id}/thumbnail`), hidden: false });
    });
  }
}

function summary(take) {
  const doing = activity(take);
  if (doing) return Number.isFinite(doing.share) ? `${doing.words} ${Math.floor(100 * doing.share)}%` : doing.words;
  if (take.revision === null) return take.problem ? "Failed" : "Cancelled";
  const length = take.frames === 1 ? "Picture" : clock(Math.max(take.duration_s, 1));
  if (take.expires_s)
    return `${length} · ${Math.max(Math.round((take.expires_s - Date.now() / 1000) / 3600), 1)} h left`;
  const made = new Date(1000 * take.created_s);
  const isToday = made.toDateString() === new Date().toDateString();
  return `${length} · ${made.toLocaleString([], isToday ? { timeStyle: "short" } : { dateStyle: "medium" })}`;
}
