// The orbiting view: people on a floor, the chosen one's path and contacts, and the camera that sees them.

import { clamp } from "../ui.js";
import { dot } from "./body.js";
import { placeLabels } from "./people.js";
import { HAS_GPU, Renderer } from "./render.js";
import { disc, moved, strip } from "./shapes.js";

const HOME = { yaw: 0.5, pitch: 0.26, zoom: 1 };
const FOCAL = 1.25; // Over the canvas's shorter side.
const FOLLOW_S = 0.6;
const REST_MS = HAS_GPU ? 0 : 100;
const FRUSTUM_M = 0.35;
const MARGIN_M = 1.4; // Around people's hips.
const CAMERA_REACH_M = 4; // The view widens for a moving camera up to this far from them.
const TRAIL_FRAMES = 600;
const JUMP_M = 1; // A longer step of the camera is a cut or a seek, and starts a new trail.
const PATH_FRAMES = 900; // How much of a take's paths is drawn, each side of the frame that is shown.
const PATH_M = 0.035;
const CONTACT_M = 0.085;
const MIN_CONTACT = 0.5;
const CONTACT_COLOUR = [1, 1, 1];
const CLICK_PX = 6; // A pointer that moves farther is dragging.
const REACH_M = 0.3; // A click this near to a joint chooses its person.
const CAMERA = [0, 0, 0]; // In its own frame.
const CAMERA_COLOUR = [153, 162, 182];
const SIGHT_STEPS = 60;
const UP = [0, 1, 0];
const KEYS = {
  ArrowLeft: [-0.12, 0, 1],
  ArrowRight: [0.12, 0, 1],
  ArrowUp: [0, 0.08, 1],
  ArrowDown: [0, -0.08, 1],
  "+": [0, 0, 0.88],
  "=": [0, 0, 0.88],
  "-": [0, 0, 1.14],
};

const apart = (a, b) => Math.hypot(...a.map((value, axis) => value - b[axis]));
const towards = (a, b, most) => a.map((value, axis) => value + Math.min(most / apart(a, b), 1) * (b[axis] - value));
const times = (A, B) => A.map((row) => row.map((_, k) => row.reduce((sum, a, n) => sum + a * B[n][k], 0)));

export class Scene {
  mirrored = false;
  isSkeleton = false;
  chosen = null;
  /** That of a take, whose paths are known beforehand. */
  outline = null;
  #orbit = { ...HOME };
  #focus = { centre: [0, 0.9, -3], radius: 1.4, at: -Infinity };
  #result = null;
  #people = [];
  #trail = [];
  #pointers = new Map();
  #pressed = null;
  #T_view_camera = null;
  #drawing = false;
  #drawnAt = 0;

  constructor(canvas, labels, body, onChoose) {
    this.canvas = canvas;
    this.labels = labels;
    this.renderer = new Renderer(canvas, body);
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, event);
      this.#pressed = event;
    };
    canvas.onclick = (event) => {
      const isClick = Math.hypot(event.x - this.#pressed.x, event.y - this.#pressed.y) < CLICK_PX;
      const person = isClick && this.#personAt(event);
      if (person) onChoose(person.id);
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    canvas.onpointermove = (event) => this.#drag(event);
    canvas.ondblclick = () => this.resetOrbit();
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.#turn(0, 0, Math.exp(clamp(event.deltaY, -100, 100) / 600));
    };
    canvas.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key === "Home") this.resetOrbit();
      else if (event.key in KEYS) this.#turn(...KEYS[event.key]);
      else return;
      event.preventDefault();
    };
    new ResizeObserver(() => this.#redraw()).observe(canvas);
  }

  /** While it `isMoving` the view eases after people. Otherwise no later frame would bring it to them, so it jumps. */
  show(result, people, isMoving) {
    [this.#result, this.#people] = [result, people];
    this.#trace(result);
    if (people.length) this.#follow(result, isMoving);
    if (!isMoving || performance.now() - this.#drawnAt >= REST_MS) this.#redraw();
  }

  /** Keep where a live camera that moves has been. */
  #trace(result) {
    const place = !this.outline && result?.camera_moves && moved(result.T_floor_camera, CAMERA);
    if (!place || apart(place, this.#trail.at(-1) ?? place) > JUMP_M) this.#trail = [];
    if (place) this.#trail = [...this.#trail.slice(1 - TRAIL_FRAMES), place];
  }

  /** Ease towards a ball that holds the chosen person, or else everyone and a moving camera that is near. */
  #follow({ people, T_floor_camera, camera_moves }, isMoving) {
    const chosen = people.filter(({ id }) => id === this.chosen);
    const hips = (chosen.length ? chosen : people).map((person) => moved(T_floor_camera, person.keypoints3d[11]));
    const showsCamera = camera_moves && !chosen.length;
    const camera = showsCamera ? [towards(hips[0], moved(T_floor_camera, CAMERA), CAMERA_REACH_M)] : [];
    const places = [...hips, ...camera];
    const middle = (axis) => (Math.min(...places.map((p) => p[axis])) + Math.max(...places.map((p) => p[axis]))) / 2;
    const centre = [middle(0), Math.max(middle(1), 0.9), middle(2)];
    const farthest = (point) => Math.max(...hips.map((place) => apart(place, point)));
    const [focus, now] = [this.#focus, performance.now()];
    const share = isMoving ? 1 - Math.exp((focus.at - now) / 1000 / FOLLOW_S) : 1;
    focus.centre = focus.centre.map((value, axis) => value + share * (centre[axis] - value));
    focus.radius += share * (MARGIN_M + farthest(centre) - focus.radius);
    focus.radius = Math.max(focus.radius, MARGIN_M / 2 + farthest(focus.centre)); // Nobody is let out meanwhile.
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

  resetOrbit() {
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
    const result = this.#result;
    if (!result) return this.labels.replaceChildren();
    const T_view_camera = (this.#T_view_camera = times(T_view_floor, result.T_floor_camera));
    for (const person of this.#people) {
      if (this.isSkeleton) renderer.skeleton(person, T_view_camera);
      else renderer.mesh(person, T_view_camera);
    }
    // From close by, the camera's outline would only be in the way.
    const opacity = clamp(T_view_camera[2][3] - 1.5, 0, 0.8);
    renderer.lines(frustum(result.camera), T_view_camera, [0.8, 0.85, 0.95, opacity]);
    const trail = this.outline ? stepsOf(this.outline.camera_path, result.frame) : pairs(this.#trail);
    renderer.lines(
      trail.flatMap(([a, b]) => [a.slice(-3), b.slice(-3)]),
      T_view_floor,
      [0.8, 0.85, 0.95, 0.5],
    );
    const chosen = this.outline && this.#people.find(({ id }) => id === this.chosen);
    if (chosen) renderer.lines([chosen.joints[0], CAMERA], T_view_camera, [0.8, 0.85, 0.95, 0.35]);
    this.#drawPath(T_view_floor);
    if (chosen) this.#drawContacts(chosen, T_view_floor);
    this.#label(chosen);
  }

  /** The chosen person's way over the floor: bright where they have been, and faint where they will go. */
  #drawPath(T_view_floor) {
    const person = this.outline?.people.find(({ id }) => id === this.chosen);
    if (!person) return;
    const { frame } = this.#result;
    const steps = stepsOf(person.path, frame);
    const onFloor = ([, x, , z]) => [x, 0, z];
    for (const [isPast, opacity] of [
      [true, 0.9],
      [false, 0.3],
    ]) {
      const own = steps.filter(([, [end]]) => end <= frame === isPast);
      const points = own.flatMap(([a, b]) => strip(onFloor(a), onFloor(b), UP, PATH_M));
      this.renderer.triangles(points, T_view_floor, [...person.colour.map((level) => level / 255), opacity]);
    }
  }

  /** A disc under each part of the chosen person that rests on something. */
  #drawContacts(person, T_view_floor) {
    const discs = this.outline.contact_joints.flatMap(({ joint, drop_m }, n) => {
      if (person.contact[n] < MIN_CONTACT) return [];
      const [x, y, z] = moved(this.#result.T_floor_camera, person.joints[joint]);
      return disc([x, Math.max(y - drop_m, 0.004), z], [1, 0, 0], [0, 0, 1], CONTACT_M);
    });
    this.renderer.triangles(discs, T_view_floor, [...CONTACT_COLOUR, 0.75]);
  }

  /** Where a point in the camera's frame is drawn, in shares of the view, and the pixels to a metre there. */
  #project(point) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const [x, y, z] = moved(this.#T_view_camera, point);
    const scale = (FOCAL * Math.min(width, height)) / z;
    return { x: 0.5 + ((this.mirrored ? -x : x) * scale) / width, y: 0.5 + (y * scale) / height, scale };
  }

  #label(chosen) {
    const labels = this.#people.map(({ id, colour, joints }) => {
      const top = joints.map((joint) => this.#project(joint)).reduce((a, b) => (b.y < a.y ? b : a));
      const above = (REACH_M * top.scale) / this.canvas.clientHeight;
      return { id, colour, ...top, x: this.#project(joints[0]).x, y: top.y - above };
    });
    const names = this.#people.length > 1 ? labels.filter(isInView) : [];
    placeLabels(this.labels, [...names, ...(chosen ? this.#cameraLabel(chosen) : [])], this.chosen);
  }

  /** On the camera, or if the view is too close for that, where the line from a person to it leaves the view. */
  #cameraLabel({ joints: [pelvis] }) {
    for (let step = SIGHT_STEPS; step > 0; step--) {
      const place = this.#project(pelvis.map((value) => value * (1 - step / SIGHT_STEPS)));
      const name = step === SIGHT_STEPS ? "Camera" : "To the camera";
      if (isInView(place) && place.y > 0) return [{ id: "camera", name, colour: CAMERA_COLOUR, ...place }];
    }
    return [];
  }

  #personAt({ clientX, clientY }) {
    if (!this.#T_view_camera) return null;
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    const missM = (joint) => {
      const { x, y, scale } = this.#project(joint);
      return scale > 0 ? Math.hypot(left + x * width - clientX, top + y * height - clientY) / scale : Infinity;
    };
    const misses = this.#people.map(({ joints }) => Math.min(...joints.map(missM)));
    return Math.min(...misses) < REACH_M ? this.#people[misses.indexOf(Math.min(...misses))] : null;
  }
}

const isInView = ({ x, y, scale }) => scale > 0 && x > 0 && x < 1 && y < 1;
const pairs = (points) => points.slice(1).map((point, n) => [points[n], point]);

/** The steps of a path, whose rows are a frame and a place, that are near that frame and are not jumps. */
function stepsOf(path, frame) {
  const near = path.filter(([at]) => Math.abs(at - frame) < PATH_FRAMES);
  return pairs(near).filter(([a, b]) => apart(a.slice(1), b.slice(1)) < 2 * JUMP_M);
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
