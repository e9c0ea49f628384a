// The two views of a result: over its picture, and in 3D. A picture is `{image, width, height}`, with `x` and `y` if it
// is only a part of the image.

import { $ } from "../ui.js";
import { placeLabels } from "./people.js";
import { IDENTITY, Renderer, resize } from "./render.js";
import { Scene } from "./scene.js";

const OPACITY = 0.92;
const PLAIN = { isSkeleton: false, opacity: 1 };

export class Display {
  /** It is given the id of a person who is clicked, or null for a click on nobody. */
  onChoose = () => {};
  #mirrored = false;
  #look = PLAIN;
  #result = null;
  #people = [];

  constructor(body) {
    this.body = body;
    this.picture = $("picture").getContext("2d", { alpha: false });
    this.overlay = new Renderer($("overlay"), body);
    this.scene = new Scene($("scene"), $("scene-labels"), body, (id) => this.onChoose(id));
    $("frame").onclick = (event) => this.#result && this.onChoose(this.#personAt(event));
    new ResizeObserver(() => this.#drawOverlay()).observe($("frame"));
  }

  set mirrored(isWanted) {
    this.#mirrored = this.scene.mirrored = isWanted;
    document.body.classList.toggle("mirrored", isWanted);
    this.#redraw();
  }

  set look(look) {
    this.#look = look;
    this.scene.isSkeleton = look.isSkeleton;
    this.#redraw();
  }

  /** The id of the person whom the 3D view follows, or null for everyone. */
  get chosen() {
    return this.scene.chosen;
  }

  set chosen(id) {
    this.scene.chosen = id;
    this.#redraw();
  }

  /** Start afresh, for another source. A take gives its `outline`, from which paths are drawn. */
  reset({ outline = null, onChoose = () => {} } = {}) {
    this.clear();
    this.picture.clearRect(0, 0, $("picture").width, $("picture").height);
    this.scene.outline = outline;
    Object.assign(this, { onChoose, mirrored: false, look: PLAIN, chosen: null });
  }

  /** A picture with no meshes, while there are no results. */
  preview(picture) {
    this.#paint(picture);
    if (this.#result) this.clear();
  }

  /** A result and its own picture, if it has one, drawn together. `age` gives the milliseconds since that was taken. */
  show(result, picture, isMoving, age = () => 0) {
    const [width, height] = result.camera.size;
    this.#result = result;
    this.#people = result.people.map((person) => ({ ...person, ...this.body.pose(person) }));
    this.#paint(picture ?? { width, height });
    this.#drawOverlay();
    this.scene.show(result, this.#people, isMoving);
    document.dispatchEvent(new CustomEvent("livemesh:drawn", { detail: { result, delayMs: age() } }));
  }

  clear() {
    [this.#result, this.#people] = [null, []];
    this.overlay.begin([1, 1, 0.5, 0.5]);
    this.scene.show(null, [], false);
    for (const id of ["labels", "people"]) $(id).replaceChildren();
  }

  #redraw() {
    this.#drawOverlay();
    this.scene.show(this.#result, this.#people, false);
  }

  #paint({ image, width, height, x = 0, y = 0 }) {
    resize($("picture"), width, height);
    document.querySelector("main").style.setProperty("--aspect", width / height);
    if (image) this.picture.drawImage(image, -x, -y);
    else this.picture.clearRect(0, 0, width, height);
  }

  #drawOverlay() {
    if (!this.#result) return;
    const { K, size, distortion, distortion_model } = this.#result.camera;
    const { isSkeleton, opacity } = this.#look;
    const lens = [K[0][0] / size[0], K[1][1] / size[1], K[0][2] / size[0], K[1][2] / size[1]];
    this.overlay.begin(lens, distortion, distortion_model);
    for (const person of opacity ? this.#people : []) {
      if (isSkeleton) this.overlay.skeleton(person, IDENTITY, opacity);
      else this.overlay.mesh(person, IDENTITY, OPACITY * opacity);
    }
    const labels = this.#people.map(({ id, colour, box }) => {
      return { id, colour, x: this.#across((box[0] + box[2]) / 2 / size[0]), y: box[1] / size[1] };
    });
    placeLabels($("labels"), labels, this.chosen);
  }

  #across(share) {
    return this.#mirrored ? 1 - share : share;
  }

  /** Of those whose box holds the click, the one whose middle is nearest to it. */
  #personAt({ clientX, clientY }) {
    const { left, top, width, height } = $("frame").getBoundingClientRect();
    const { size } = this.#result.camera;
    const [x, y] = [size[0] * this.#across((clientX - left) / width), (size[1] * (clientY - top)) / height];
    const offCentre = ({ box }) => Math.hypot((box[0] + box[2]) / 2 - x, (box[1] + box[3]) / 2 - y);
    const under = this.#people.filter(({ box }) => box[0] <= x && x <= box[2] && box[1] <= y && y <= box[3]);
    return under.sort((a, b) => offCentre(a) - offCentre(b))[0]?.id ?? null;
  }
}
