// All that a result changes on the page.

import { IDENTITY, Renderer, resize } from "./render.js";
import { Scene } from "./scene.js";

const OPACITY = 0.92;
const FIGURES_MS = 500;

export const $ = (id) => document.getElementById(id);

export class Display {
  #delays = [];
  #since = 0;
  #mirrored = false;
  #last = null;

  constructor(body) {
    this.body = body;
    this.picture = $("picture").getContext("2d", { alpha: false });
    this.overlay = new Renderer($("overlay"), body);
    this.scene = new Scene($("scene"), body);
  }

  set mirrored(isOn) {
    this.#mirrored = this.scene.mirrored = isOn;
    document.body.classList.toggle("mirrored", isOn);
    if (this.#last) this.#label(this.#last);
  }

  /** A picture with no meshes, while there are no results. */
  preview(picture, width, height) {
    this.#paint(picture, width, height);
    if (this.#last) this.clear();
  }

  /** A result and its own picture, drawn together. `age` gives the milliseconds since the picture was taken. */
  show(result, picture, width, height, age) {
    const { K, size, distortion, distortion_model } = result.camera;
    const people = result.people.map((person) => ({ ...person, ...this.body.pose(person) }));
    this.#paint(picture, width, height);
    const lens = [K[0][0] / size[0], K[1][1] / size[1], K[0][2] / size[0], K[1][2] / size[1]];
    this.overlay.begin(lens, distortion, distortion_model);
    for (const person of people) this.overlay.mesh(person, IDENTITY, OPACITY);
    this.scene.show(result, people);
    this.#label(result);
    const delayMs = age();
    this.#delays.push(delayMs);
    if (performance.now() - this.#since > FIGURES_MS || people.length !== this.#last?.people.length) this.#list(result);
    if (performance.now() - this.#since > FIGURES_MS) this.#figures(result);
    this.#last = result;
    document.dispatchEvent(new CustomEvent("livemesh:drawn", { detail: { result, delayMs } }));
  }

  clear() {
    this.overlay.begin([1, 1, 0.5, 0.5]);
    this.scene.show(null, []);
    for (const id of ["labels", "people"]) $(id).replaceChildren();
    for (const id of ["rate", "delay", "lens"]) $(id).textContent = "–";
    [this.#last, this.#delays, this.#since] = [null, [], 0];
  }

  #paint(picture, width, height) {
    resize($("picture"), width, height);
    document.querySelector("main").style.setProperty("--aspect", width / height);
    this.picture.drawImage(picture, 0, 0);
  }

  #label({ people, camera: { size } }) {
    const labels = people.map(({ id, box, colour }) => {
      const label = coloured("span", colour, `Person ${id}`);
      const x = (box[0] + box[2]) / 2 / size[0];
      label.style.left = `clamp(40px, ${100 * (this.#mirrored ? 1 - x : x)}%, 100% - 40px)`;
      label.style.top = `max(26px, ${(100 * box[1]) / size[1]}% - 6px)`;
      return label;
    });
    $("labels").replaceChildren(...labels);
  }

  #list({ people }) {
    const rows = people.map(({ id, colour, distance_m, height_m }) => {
      const row = document.createElement("li");
      row.append(
        coloured("b", colour, `Person ${id}`),
        `${distance_m.toFixed(1)} m away · ${height_m.toFixed(2)} m tall`,
      );
      return row;
    });
    $("people").replaceChildren(...rows);
  }

  #figures({ camera }) {
    const [delays, now] = [this.#delays.sort((a, b) => a - b), performance.now()];
    if (this.#since) $("rate").textContent = Math.round((1000 * delays.length) / (now - this.#since));
    $("delay").textContent = `${Math.round(delays[delays.length >> 1])} ms`;
    $("lens").textContent = `${Math.round(camera.vfov_deg)}°, ${camera.lens_words}`;
    [this.#delays, this.#since] = [[], now];
  }
}

function coloured(tag, colour, text) {
  const element = Object.assign(document.createElement(tag), { textContent: text });
  element.style.setProperty("--colour", `rgb(${colour})`);
  return element;
}
