// Skeletons, paths and marks, as triangles. WebGL's own lines are only a pixel wide.

import { dot } from "./body.js";

const BODY_JOINTS = 22; // Those after them are fingers.
const HEAD = 15;
const NOSE = 0; // Among the keypoints.
const BONE_M = 0.028;
const FINGER_M = 0.008;
const JOINT_RADIUS_M = 0.024;
const MIN_BONE_PX = 2; // Far away, a bone is widened to this, so that it still shows.
const SIDES = 14;

export const moved = (T, point) => T.slice(0, 3).map((row) => dot(row, point) + row[3]);
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
const along = (point, direction, distance) => point.map((value, axis) => value + distance * direction[axis]);

/** A strip from a to b that faces `normal`. */
export function strip(a, b, normal, width) {
  const side = cross(along(b, a, -1), normal);
  const half = width / 2 / (Math.hypot(...side) || 1);
  const [a0, a1, b0, b1] = [a, b].flatMap((end) => [along(end, side, -half), along(end, side, half)]);
  return [a0, a1, b0, a1, b1, b0];
}

/** A disc in the plane of two unit vectors. */
export function disc(centre, u, v, radius) {
  const rim = (n) => {
    const angle = (2 * Math.PI * n) / SIDES;
    return along(along(centre, u, radius * Math.cos(angle)), v, radius * Math.sin(angle));
  };
  return Array.from({ length: SIDES }, (_, n) => [centre, rim(n), rim(n + 1)]).flat();
}

/** The bones and the joints of what `Body.pose` gave, in the frame of the view, which they face. */
export function skeleton(person, parents, T_view_camera, focalPx) {
  const points = person.joints.map((joint) => moved(T_view_camera, joint));
  const count = person.hand_confidence.some(Boolean) ? points.length : BODY_JOINTS;
  const widening = Math.max((MIN_BONE_PX * points[0][2]) / focalPx / BONE_M, 1);
  const bone = (a, b, width) => strip(a, b, a, widening * width);
  const bones = points.slice(1, count).flatMap((point, n) => {
    return bone(points[parents[n + 1]], point, n + 1 < BODY_JOINTS ? BONE_M : FINGER_M);
  });
  const nose = moved(T_view_camera, person.keypoints3d[NOSE]);
  const inFront = (point) => along(point, point, -BONE_M / Math.hypot(...point));
  const joints = [...points.slice(0, BODY_JOINTS), nose].flatMap((point) => {
    return disc(inFront(point), [1, 0, 0], [0, 1, 0], widening * JOINT_RADIUS_M);
  });
  return { bones: [...bones, ...bone(points[HEAD], nose, BONE_M)], joints };
}
