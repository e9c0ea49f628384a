// Pairing each result with the very frame that it was found in, for each direction that video can go.
// A feed draws through a `screen`, which has `show(result, picture, age)` and `preview(picture)`.

import { resize } from "../draw/render.js";
import { eachFrame } from "../video.js";
import { NUMBERS, STRIP_PX, readStamp, writeStamp } from "./stamp.js";

const MAX_SIDE_PX = 1280;
const MAX_HELD = 60;
const PREVIEW_AFTER_MS = 1500;
const FRAMES_IN_FLIGHT = 15;
const MAX_STEP_MS = 500;

const newContext = () => document.createElement("canvas").getContext("2d", { alpha: false });

/** Items by stamp, oldest first. */
class Held extends Map {
  constructor(release = () => {}) {
    super();
    this.release = release;
  }

  hold(stamp, item) {
    this.set(stamp, item);
    if (this.size > MAX_HELD) this.dropThrough(this.keys().next().value);
  }

  /** With no stamp, all are dropped. */
  dropThrough(last) {
    for (const [stamp, item] of this) {
      this.delete(stamp);
      this.release(item);
      if (stamp === last) return;
    }
  }
}

/** Copies of frames that wait for their results. The canvases are used again. */
class Pictures extends Held {
  #spare = [];

  constructor() {
    super();
    this.release = ({ context }) => this.#spare.push(context);
  }

  copy(image, width, height) {
    const context = this.#spare.pop() ?? newContext();
    resize(context.canvas, width, height);
    context.drawImage(image, 0, 0, width, height);
    return context;
  }
}

/** This page's own video, sent to the server. */
export class Sending {
  onFrame = () => {};
  #out = newContext();
  #pictures = new Pictures();
  #stamp = 0;
  #sentAt = -Infinity;
  #previewAt = -Infinity;

  constructor(video, screen) {
    this.screen = screen;
    this.canvas = this.#out.canvas;
    this.stop = eachFrame(video, (details) => this.#take(video, details.captureTime ?? details.presentationTime));
  }

  /** There is a new connection, which has seen none of the frames so far. */
  restart() {
    this.#pictures.dropThrough();
  }

  result(result) {
    const held = this.#pictures.get(result.stamp);
    if (!held) return;
    const { canvas } = held.context;
    const age = () => performance.now() - held.capturedAt;
    this.#previewAt = performance.now() + PREVIEW_AFTER_MS + age();
    this.screen.show(result, { image: canvas, width: canvas.width, height: canvas.height }, age);
    this.#pictures.dropThrough(result.stamp);
  }

  #take(video, capturedAt) {
    const [now, { videoWidth, videoHeight }] = [performance.now(), video];
    if (!videoWidth || !videoHeight) return;
    // The later the results are, the fewer frames are sent, so that each is still held when its result comes.
    const waitedMs = now - (this.#pictures.values().next().value?.sentAt ?? now);
    if (now - this.#sentAt >= Math.min(waitedMs / FRAMES_IN_FLIGHT, MAX_STEP_MS)) this.#send(video, capturedAt);
    if (now > this.#previewAt) this.screen.preview({ image: video, width: videoWidth, height: videoHeight });
  }

  #send(video, capturedAt) {
    const scale = Math.min(MAX_SIDE_PX / Math.max(video.videoWidth, video.videoHeight), 1);
    const [width, height] = [video.videoWidth, video.videoHeight].map((side) => 2 * Math.round((scale * side) / 2));
    const context = this.#pictures.copy(video, width, height);
    this.#stamp = (this.#stamp + 1) % NUMBERS;
    this.#sentAt = performance.now();
    this.#pictures.hold(this.#stamp, { context, capturedAt, sentAt: this.#sentAt });
    resize(this.canvas, width, height + STRIP_PX);
    this.#out.drawImage(context.canvas, 0, 0);
    writeStamp(this.#out, this.#stamp);
    this.onFrame();
  }
}

/** The server's video. A frame and its result may come in either order. */
export class Watching {
  #pictures = new Pictures();
  #results = new Held();

  constructor(screen) {
    this.screen = screen;
  }

  stop() {}

  restart() {
    this.#pictures.dropThrough();
    this.#results.dropThrough();
  }

  result(result) {
    this.#results.hold(result.stamp, { result, since: performance.now() - result.server_ms });
    this.#pair(result.stamp);
  }

  frame(image, width, height) {
    const context = this.#pictures.copy(image, width, height);
    const stamp = readStamp(context.canvas);
    this.#pictures.hold(stamp, { context });
    this.#pair(stamp);
  }

  #pair(stamp) {
    if (!this.#pictures.has(stamp) || !this.#results.has(stamp)) return;
    const [{ canvas }, { result, since }] = [this.#pictures.get(stamp).context, this.#results.get(stamp)];
    const picture = { image: canvas, width: canvas.width, height: canvas.height - STRIP_PX };
    this.screen.show(result, picture, () => performance.now() - since);
    this.#pictures.dropThrough(stamp);
    this.#results.dropThrough(stamp);
  }
}
