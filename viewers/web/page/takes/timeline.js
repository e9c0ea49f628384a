// The controls of a take's playing: its buttons, its bar and its frame numbers.

import { $, clock, element, setText } from "../ui.js";

export class Timeline {
  #player = null;
  #times = [];

  constructor() {
    $("play").onclick = () => this.play(!this.#player.isPlaying);
    $("back").onclick = () => this.#seek(this.#player.frame - 1);
    $("forward").onclick = () => this.#seek(this.#player.frame + 1);
    $("position").oninput = () => this.#seek($("position").valueAsNumber);
  }

  attach(player, { times_s }) {
    this.#player = player;
    this.#times = times_s;
    $("position").max = times_s.length - 1;
    $("transport").hidden = times_s.length === 1;
  }

  play(isWanted) {
    this.#player.play(isWanted && this.#times.length > 1);
    $("play").setAttribute("aria-label", isWanted ? "Pause" : "Play");
    $("play")
      .querySelector("use")
      .setAttribute("href", isWanted ? "icons.svg#pause" : "icons.svg#play");
  }

  /** Frames count from 0, as in the downloads, and time from the first frame. */
  show(frame) {
    $("position").value = this.#player.frame; // During a drag, that is ahead of the frame that is shown.
    setText($("frame-number"), `Frame ${frame} / ${this.#times.length - 1}`);
    setText($("clock"), `${clock(this.#times[frame], 2)} / ${clock(this.#times.at(-1), 2)}`);
  }

  /** Show when these people are in view, and when their poses are doubtful. */
  mark(people) {
    const spans = (className, title) =>
      people.flatMap((person) =>
        person[className].map(([first, last]) => {
          const span = element("i", { className, title });
          const percent = (frames) => `${(100 * frames) / Math.max(this.#times.length - 1, 1)}%`;
          Object.assign(span.style, { left: percent(first), width: percent(last - first) });
          return span;
        }),
      );
    const doubtful = spans("doubtful", "Doubtful");
    $("spans").replaceChildren(...spans("present", "In view"), ...doubtful);
    $("legend").hidden = !doubtful.length;
  }

  #seek(frame) {
    if (this.#player.isPlaying) this.play(false);
    this.#player.seek(frame);
  }
}
