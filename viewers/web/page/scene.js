// The orbiting view: people on a floor, and the camera that sees them.

import { dot } from "./body.js";
import { HAS_GPU, Renderer } from "./render.js";

const HOME = { yaw: 0.5, pitch: 0.26, zoom: 1 };
const FOCAL = 1.25; // Over the canvas's shorter side.
const FOLLOW_S = 0.6;
const REST_MS = HAS_GPU ? 0 : 100;
const FRUSTUM_M = 0.35;
const MARGIN_M = 1.4; // Around people's hips.
const CAMERA_REACH_M = 4; // The view widens for a moving camera up to this far from them.
const TRAIL_FRAMES = 600;
const JUMP_M = 1; // A longer step of the camera is a cut or a seek, and starts a new trail.
const KEYS = {
  ArrowLeft: [-0.12, 0, 1],
  ArrowRight: [0.12, 0, 1],
  ArrowUp: [0, 0.08, 1],
  ArrowDown: [0, -0.08, 1],
  "+": [0, 0, 0.88],
  "=": [0, 0, 0.88],
  "-": [0, 0, 1.14],
};

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const moved = (T, point) => T.slice(0, 3).map((row) => dot(row, point) + row[3]);
const apart = (a, b) => Math.hypot(...a.map((value, axis) => value - b[axis]));
const towards = (a, b, most) => a.map((value, axis) => value + Math.min(most / apart(a, b), 1) * (b[axis] - value));
const times = (A, B) => A.map((row) => row.map((_, k) => row.reduce((sum, a, n) => sum + a * B[n][k], 0)));

export class Scene {
  mirrored = false;
  #orbit = { ...HOME };
  #focus = { centre: [0, 0.9, -3], radius: 1.4, at: -Infinity };
  #result = null;
  #people = [];
  #trail = [];
  #pointers = new Map();
  #drawing = false;
  #drawnAt = 0;

  constructor(canvas, body) {
    this.canvas = canvas;
    this.renderer = new Renderer(canvas, body);
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, event);
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    canvas.onpointermove = (event) => this.#drag(event);
    canvas.ondblclick = () => this.#reset();
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.#turn(0, 0, Math.exp(clamp(event.deltaY, -100, 100) / 600));
    };
    canvas.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key === "Home") this.#reset();
      else if (event.key in KEYS) this.#turn(...KEYS[event.key]);
      else return;
      event.preventDefault();
    };
    new ResizeObserver(() => this.#redraw()).observe(canvas);
  }

  show(result, people) {
    [this.#result, this.#people] = [result, people];
    this.#trace(result);
    if (people.length) this.#follow(result);
    if (!result || performance.now() - this.#drawnAt >= REST_MS) this.#redraw();
  }

  /** Keep where a moving camera has been. */
  #trace(result) {
    const place = result?.camera_moves && moved(result.T_floor_camera, [0, 0, 0]);
    if (!place || apart(place, this.#trail.at(-1) ?? place) > JUMP_M) this.#trail = [];
    if (place) this.#trail = [...this.#trail.slice(1 - TRAIL_FRAMES), place];
  }

  /** Ease towards a ball that holds everyone, and a moving camera if it is near. Nobody is let out of it meanwhile. */
  #follow({ people, T_floor_camera }) {
    const hips = people.map((person) => moved(T_floor_camera, person.keypoints3d[11]));
    const camera = this.#trail.slice(-1).map((place) => towards(hips[0], place, CAMERA_REACH_M));
    const places = [...hips, ...camera];
    const middle = (axis) => (Math.min(...places.map((p) => p[axis])) + Math.max(...places.map((p) => p[axis]))) / 2;
    const centre = [middle(0), Math.max(middle(1), 0.9), middle(2)];
    const farthest = (point) => Math.max(...hips.map((place) => apart(place, point)));
    const [focus, now] = [this.#focus, performance.now()];
    const share = 1 - Math.exp((focus.at - now) / 1000 / FOLLOW_S);
    focus.centre = focus.centre.map((value, axis) => value + share * (centre[axis] - value));
    focus.radius += share * (MARGIN_M + farthest(centre) - focus.radius);
    focus.radius = Math.max(focus.radius, MARGIN_M / 2 + farthest(focus.centre));
    focus.at = now;
  }

  #drag(event) {
    const before = this.#pointers.get(event.pointerId);
    if (!before) return;
    this.#pointers.set(event.pointerId, event);
    const other = [...this.#pointers.values()].find((pointer) => pointer !== event);
    const span = (pointer) => Math.hypot(pointer.clientX - other.clientX, pointer.clientY - other.clientY) || 1;
    if (other) this.#turn(0, 0, span(before) / span(event));
    else this.#turn((before.clientX - event.clientX) / 160, (event.clientY - before.clientY) / 160, 1);
  }

  #turn(yaw, pitch, zoom) {
    const orbit = this.#orbit;
    orbit.yaw += this.mirrored ? -yaw : yaw;
    orbit.pitch = clamp(orbit.pitch + pitch, -0.1, 1.5);
    orbit.zoom = clamp(orbit.zoom * zoom, 0.3, 8);
    this.#redraw();
  }

  #reset() {
    this.#orbit = { ...HOME };
    this.#redraw();
  }

  #redraw() {
    if (this.#drawing) return;
    this.#drawing = true;
    requestAnimationFrame(() => {
      this.#drawing = false;
      this.#draw();
      this.#drawnAt = performance.now();
    });
  }

  #draw() {
    const { renderer, canvas } = this;
    const [{ yaw, pitch, zoom }, { centre, radius }] = [this.#orbit, this.#focus];
    const [s, c, sp, cp] = [Math.sin(yaw), Math.cos(yaw), Math.sin(pitch), Math.cos(pitch)];
    const away = 2 * FOCAL * radius * zoom;
    const axes = [
      [c, 0, -s],
      [s * sp, -cp, c * sp],
      [-s * cp, -sp, -c * cp],
    ];
    const T_view_floor = [...axes.map((axis, i) => [...axis, (i === 2 ? away : 0) - dot(axis, centre)]), [0, 0, 0, 1]];
    const focal = FOCAL * Math.min(canvas.clientWidth, canvas.clientHeight);
    renderer.begin([focal / canvas.clientWidth, focal / canvas.clientHeight, 0.5, 0.5]);
    renderer.floor([centre[0], centre[2], 2 + 1.2 * away], T_view_floor, [0.5, 0.6, 0.8, 0.42]);
    if (!this.#result) return;
    const T_view_camera = times(T_view_floor, this.#result.T_floor_camera);
    for (const person of this.#people) renderer.mesh(person, T_view_camera);
    // From close by, the camera's outline would only be in the way.
    const opacity = clamp(T_view_camera[2][3] - 1.5, 0, 0.8);
    renderer.lines(frustum(this.#result.camera), T_view_camera, [0.8, 0.85, 0.95, opacity]);
    const steps = this.#trail.slice(1).flatMap((place, n) => [this.#trail[n], place]);
    renderer.lines(steps, T_view_floor, [0.8, 0.85, 0.95, 0.5]);
  }
}

function frustum({ K, size: [width, height] }) {
  const pixels = [
    [0, 0],
    [width, 0],
    [width, height],
    [0, height],
  ];
  const corners = pixels.map(([x, y]) =>
    [(x - K[0][2]) / K[0][0], (y - K[1][2]) / K[1][1], 1].map((v) => v * FRUSTUM_M),
  );
  return corners.flatMap((corner, n) => [[0, 0, 0], corner, corner, corners[(n + 1) % 4]]);
}
