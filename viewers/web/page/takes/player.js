// Playing a take in the page: its video, and for each picture the result of that very frame.

import { address, getJson, sleep } from "../api.js";
import { eachFrame, hiddenVideo } from "../video.js";
import { clamp } from "../ui.js";

const RUN_FRAMES = 30;
const RUNS_AHEAD = 2;
const MAX_RUNS = 40;
const RETRY_MS = 1000;
const SLACK_S = 0.002; // Times are rounded, so a picture's own could fall just before it.

/** The index of the last time that is not after `time`. */
function indexAt(times, time) {
  let [low, high] = [0, times.length - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (times[middle] <= time + SLACK_S) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** Results by frame. They are fetched a run at a time, ahead of where they are asked for. */
class Results {
  isClosed = false;
  #runs = new Map();

  constructor(takeId, count, onArrival) {
    Object.assign(this, { takeId, onArrival, runCount: Math.ceil(count / RUN_FRAMES) });
  }

  at(frame) {
    const run = Math.floor(frame / RUN_FRAMES);
    const result = this.#runs.get(run)?.[frame % RUN_FRAMES];
    for (let ahead = 0; ahead <= (result ? RUNS_AHEAD : 0); ahead++) this.#fetch((run + ahead) % this.runCount);
    return result;
  }

  async #fetch(run) {
    if (this.#runs.has(run) || this.isClosed) return;
    if (this.#runs.size >= MAX_RUNS) this.#runs.delete(this.#runs.keys().next().value);
    this.#runs.set(run, null);
    try {
      this.#runs.set(run, await getJson(`takes/${this.takeId}/frames`, { first: run * RUN_FRAMES, count: RUN_FRAMES }));
    } catch {
      await sleep(RETRY_MS);
      this.#runs.delete(run);
    }
    if (!this.isClosed) this.onArrival();
  }
}

export class Player {
  frame = 0;
  isPlaying = false;
  problem = "";
  #video = null;
  #still = null;
  #sought = null;
  #isStarved = false;
  #stopVideo = () => {};
  #tick = 0;

  /** `onFrame` is given a result, and its picture or null. */
  constructor(takeId, outline, onFrame) {
    Object.assign(this, { outline, onFrame });
    this.results = new Results(takeId, outline.times_s.length, () => this.#isStarved && this.#resume());
    const source = address(`takes/${takeId}/picture`).href;
    if (outline.picture === "video") this.#openVideo(source);
    if (outline.picture !== "still") return;
    const still = Object.assign(new Image(), { src: source });
    still.onload = () => {
      this.#still = still;
      this.#draw(0);
    };
  }

  play(isWanted) {
    this.isPlaying = isWanted;
    this.#resume();
  }

  seek(frame) {
    this.frame = clamp(frame, 0, this.outline.times_s.length - 1);
    if (!this.#video) return void this.#draw(this.frame);
    if (this.#sought !== null || !this.#video.readyState) return; // It is sought when the video is ready for that.
    this.#sought = this.frame;
    this.#video.currentTime = this.outline.video_s[this.frame] + SLACK_S;
  }

  close() {
    this.results.isClosed = true;
    cancelAnimationFrame(this.#tick);
    this.#stopVideo();
  }

  #openVideo(source) {
    const video = (this.#video = hiddenVideo(source));
    const stopFrames = eachFrame(video, ({ mediaTime }) => {
      if (this.#sought !== null) return;
      if (this.isPlaying && !this.#isStarved) this.frame = indexAt(this.outline.video_s, mediaTime);
      this.#draw(this.frame);
    });
    this.#stopVideo = () => {
      stopFrames();
      video.onloadedmetadata = video.onseeked = video.onerror = this.#video = null;
      video.removeAttribute("src");
      video.load();
    };
    video.onloadedmetadata = () => this.#resume();
    video.onseeked = () => {
      const sought = this.#sought;
      this.#sought = null;
      if (sought === null) return; // It has looped.
      if (sought === this.frame || this.results.at(sought)) this.#draw(sought);
      if (sought !== this.frame) this.seek(this.frame);
    };
    video.onerror = () => {
      this.problem = "The video could not be played, so the people are shown without it. Reload to try again.";
      this.#stopVideo();
      this.#resume();
    };
  }

  /** Go on from `frame`: playing, or showing just that one. */
  #resume() {
    this.#isStarved = false;
    cancelAnimationFrame(this.#tick);
    this.#video?.pause();
    this.seek(this.frame);
    if (!this.isPlaying || this.#isStarved) return;
    if (this.#video) this.#video.play().catch(() => {});
    else this.#playByClock();
  }

  #playByClock() {
    const times = this.outline.times_s;
    const loopS = (times.at(-1) * times.length) / (times.length - 1);
    const startS = performance.now() / 1000 - times[this.frame];
    const next = () => {
      const frame = indexAt(times, (performance.now() / 1000 - startS) % loopS);
      if (frame !== this.frame) this.#draw((this.frame = frame));
      if (!this.#isStarved) this.#tick = requestAnimationFrame(next);
    };
    next();
  }

  /** A picture is never shown without its result: the video waits for that. */
  #draw(frame) {
    if (this.results.isClosed) return;
    const result = this.results.at(frame);
    if (!result) {
      this.#isStarved = true;
      return this.#video?.pause();
    }
    this.onFrame(result, this.#pictureOf(result.camera.size));
  }

  /** A frame whose shape is not the video's, as after a phone was turned, lies between bars. */
  #pictureOf([width, height]) {
    const image = this.#video ?? this.#still;
    if (!image) return null;
    const [outerWidth, outerHeight] = [image.videoWidth ?? image.width, image.videoHeight ?? image.height];
    const scale = Math.min(outerWidth / width, outerHeight / height);
    const inner = { width: Math.round(scale * width), height: Math.round(scale * height) };
    return { image, ...inner, x: (outerWidth - inner.width) / 2, y: (outerHeight - inner.height) / 2 };
  }
}
