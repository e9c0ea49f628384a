// The two ways to record. Neither depends on the live connection, so neither minds when that is cut.
// Each has `id`, `seconds`, `isOver` once it has ended by itself, and `stop(note)`.

import { address, api, newId } from "../api.js";
import { Upload } from "../takes/upload.js";

const PIECE_MS = 500;
const BITS_PER_S = 6e6;
const TYPES = { "video/webm;codecs=vp8": "recording.webm", "video/mp4": "recording.mp4" };

function newName(library) {
  const numbers = library.takes.map(({ name }) => Number(name.match(/^Recording (\d+)$/)?.[1] ?? 0));
  return `Recording ${Math.max(0, ...numbers) + 1}`;
}

/** The browser records its camera, whatever the tracking drops and in a hidden tab too, and sends that as it goes. */
export class CameraRecording {
  #startedAt = performance.now();
  #note = "The recording ended here, when the camera stopped.";

  constructor(stream, library) {
    const mimeType = Object.keys(TYPES).find((type) => MediaRecorder.isTypeSupported(type));
    this.recorder = new MediaRecorder(stream, { mimeType, videoBitsPerSecond: BITS_PER_S });
    this.recorder.start(PIECE_MS);
    this.upload = new Upload(newName(library), "recording", { recording: 1, file: TYPES[mimeType] }, library);
    this.id = this.upload.id;
    this.recorder.ondataavailable = ({ data }) => this.upload.add(data);
    this.recorder.onstop = () => this.upload.end(this.#note);
  }

  get seconds() {
    return (performance.now() - this.#startedAt) / 1000;
  }

  get isOver() {
    return this.recorder.state === "inactive" || Boolean(this.upload.problem);
  }

  async stop(note = "") {
    if (this.recorder.state === "inactive") return;
    this.#note = note;
    this.recorder.stop();
  }

  /** The page is going. The server has all but the last moment, and need not wait for more. */
  abandon() {
    navigator.sendBeacon(address(`takes/${this.id}/end`), "The recording ended here, when its page was closed.");
  }
}

/** The server records its own source. That goes on through a reload, after which the page takes it up again. */
export class ServerRecording {
  static async start(library) {
    const id = newId();
    await api(`takes/${id}/film`, { method: "PUT" }, { name: newName(library) });
    await library.refresh();
    return new ServerRecording(id, library);
  }

  constructor(id, library) {
    Object.assign(this, { id, library });
  }

  get seconds() {
    return this.library.find(this.id)?.filmed_s ?? 0;
  }

  get isOver() {
    const take = this.library.find(this.id);
    return !this.library.trouble && take?.filmed_s == null;
  }

  async stop() {
    if (!this.isOver) await this.library.act(this.id, "end");
  }

  abandon() {}
}
