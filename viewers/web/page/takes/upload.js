// Sending a take's footage, a piece at a time, through any number of cuts and restarts of the server.

import { Refusal, api, newId, reasonOf, sleep } from "../api.js";
import { element } from "../ui.js";

const PIECE_BYTES = 2 * 2 ** 20;
const RETRY_MS = 1000;
const IDLE_MS = 100;
const PATIENCE_MS = 60_000;
const OLD_TOKEN = 403;

export class Upload {
  /** By id, those whose footage the server does not have in full. */
  static unsent = new Map();

  id = newId();
  createdS = Date.now() / 1000;
  size = 0;
  sent = 0;
  /** Why it is waiting to try again, and why it has given up. */
  delay = "";
  problem = "";
  #parts = [];
  #note = null;
  #request = null;

  /** Whether leaving the page would lose anything. A file that was refused is still the user's. */
  static get isAnyAtRisk() {
    return [...Upload.unsent.values()].some(({ kind, problem }) => kind !== "file" || !problem);
  }

  static ofFile(file, library) {
    const upload = new Upload(file.name, "file", { size: file.size }, library);
    upload.add(file);
    upload.end();
    library.show();
    return upload;
  }

  constructor(name, kind, query, library) {
    Object.assign(this, { name, kind, query, library });
    Upload.unsent.set(this.id, this);
    queueMicrotask(() => this.#run());
  }

  get isGrowing() {
    return this.#note === null;
  }

  add(blob) {
    this.#parts.push(blob);
    this.size += blob.size;
  }

  /** No more will be added. The note says why, if the user did not ask for that. */
  end(note = "") {
    this.#note = note;
  }

  /** It waits for the piece that is on its way, which could otherwise make the take again after its deletion. */
  async cancel() {
    Upload.unsent.delete(this.id);
    await this.#request?.catch(() => {});
  }

  /** Give the user the footage itself, for when the server will not take it. */
  save() {
    const href = URL.createObjectURL(new Blob(this.#parts));
    element("a", { href, download: this.query.file }).click();
  }

  async #run() {
    let isKnown = false;
    while (Upload.unsent.has(this.id)) {
      try {
        if (!isKnown || this.sent < this.size) {
          await (this.#request = this.#sendPiece());
          isKnown = true;
        } else if (this.isGrowing) {
          await sleep(IDLE_MS);
          continue;
        } else {
          await api(`takes/${this.id}/end`, { method: "POST", body: this.#note });
          await this.library.refresh();
          Upload.unsent.delete(this.id);
        }
        this.delay = "";
      } catch (error) {
        if (error instanceof Refusal && error.status !== OLD_TOKEN) {
          this.problem = error.message;
          return this.library.show();
        }
        this.delay = reasonOf(error);
        await sleep(RETRY_MS);
      }
      this.library.show();
    }
  }

  async #sendPiece() {
    const piece = new Blob(this.#parts).slice(this.sent, this.sent + PIECE_BYTES);
    const body = await piece.arrayBuffer().catch(() => {
      throw new Refusal("This file cannot be read. If it was still being copied, open it again when that is done.");
    });
    const request = { method: "PUT", body, signal: AbortSignal.timeout(PATIENCE_MS) };
    const query = { ...this.query, name: this.name, offset: this.sent };
    this.sent = (await (await api(`takes/${this.id}/footage`, request, query)).json()).received;
  }
}
