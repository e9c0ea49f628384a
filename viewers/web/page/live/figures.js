// The rate, the delay and the lens, over the live picture.

import { $ } from "../ui.js";

const FIGURES_MS = 500;
const STALE_MS = 2000;

export class Figures {
  #delays = [];
  #since = 0;
  #staleAt = Infinity;

  /** Count a result that has been drawn. Gives whether the figures were written again. */
  count({ camera }, delayMs) {
    const now = performance.now();
    this.#delays.push(delayMs);
    this.#staleAt = now + STALE_MS + delayMs;
    if (now - this.#since < FIGURES_MS) return false;
    const delays = this.#delays.sort((a, b) => a - b);
    if (this.#since) $("rate").textContent = Math.round((1000 * delays.length) / (now - this.#since));
    $("delay").textContent = `${Math.round(delays[delays.length >> 1])} ms`;
    $("lens").textContent = `${Math.round(camera.vfov_deg)}°, ${camera.lens_words}`;
    [this.#delays, this.#since] = [[], now];
    return true;
  }

  /** Figures would be untrue once results have stopped coming. */
  expire() {
    if (performance.now() > this.#staleAt) this.clear();
  }

  clear() {
    for (const id of ["rate", "delay", "lens"]) $(id).textContent = "–";
    [this.#delays, this.#since, this.#staleAt] = [[], 0, Infinity];
  }
}
