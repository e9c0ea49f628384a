// The mannequin, and all of posing it that is not done for each vertex. It follows `scene/body.py`.

export class Body {
  /** From what `/api/mannequin` gives. */
  constructor(buffer) {
    const length = new DataView(buffer).getUint32(0, true);
    const header = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
    let offset = 4 + length;
    for (const [name, { type, shape }] of Object.entries(header)) {
      const count = shape.reduce((a, b) => a * b);
      this[name] = new (type === "float32" ? Float32Array : Int32Array)(buffer, offset, count);
      offset += 4 * count;
    }
  }

  /** A person's rest vertices, their posed joints, and for each joint the three rows of the transform that poses it. */
  pose({ pose, betas, transl, expression = [] }) {
    const size = 3 * this.parents.length;
    const joints = shaped(this.rest_joints.subarray(0, size), this.rest_joints.subarray(size), betas);
    const rows = new Float32Array(4 * size);
    const turns = pose.map(rotation);
    this.parents.forEach((parent, j) => {
      const pivot = joints.subarray(3 * j, 3 * j + 3);
      const local = turns[j].map((row, i) => [...row, pivot[i] - dot(row, pivot)]);
      for (let i = 0; i < 3; i++) {
        const above = parent < 0 ? [+(i === 0), +(i === 1), +(i === 2), transl[i]] : rows.subarray(12 * parent + 4 * i);
        for (let k = 0; k < 4; k++) {
          rows[12 * j + 4 * i + k] = dot(above, [local[0][k], local[1][k], local[2][k]]) + (k === 3 ? above[3] : 0);
        }
      }
    });
    const placed = (j, i) => dot(rows.subarray(12 * j + 4 * i), joints.subarray(3 * j)) + rows[12 * j + 4 * i + 3];
    const posedJoints = turns.map((_, j) => [placed(j, 0), placed(j, 1), placed(j, 2)]);
    const rest = shaped(this.template, this.shape_dirs, betas);
    if (this.face_vertices && expression.length) {
      const offsets = shaped(new Float32Array(3 * this.face_vertices.length), this.face_offsets, expression);
      offsets.forEach((offset, i) => (rest[3 * this.face_vertices[Math.floor(i / 3)] + (i % 3)] += offset));
    }
    return { rest, rows, joints: posedJoints };
  }
}

export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

function shaped(mean, directions, amounts) {
  const result = mean.slice();
  amounts.forEach((amount, n) => {
    for (let i = 0, from = n * result.length; i < result.length; i++) result[i] += amount * directions[from + i];
  });
  return result;
}

function rotation(rotvec) {
  const angle = Math.hypot(...rotvec);
  const [x, y, z] = rotvec.map((part) => part / (angle || 1));
  const [s, c, t] = [Math.sin(angle), Math.cos(angle), 1 - Math.cos(angle)];
  return [
    [t * x * x + c, t * x * y - s * z, t * x * z + s * y],
    [t * x * y + s * z, t * y * y + c, t * y * z - s * x],
    [t * x * z - s * y, t * y * z + s * x, t * z * z + c],
  ];
}
