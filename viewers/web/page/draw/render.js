// Drawing with WebGL2. Every view is a camera like the real one: x right, y down, z forward, with a lens.

import { skeleton } from "./shapes.js";

const PROJECT = `
  uniform mat4 T_view_model;
  uniform vec4 lens;  // fx, fy, cx, cy, over the picture's width and height
  uniform float distortion[5];
  uniform bool isFisheye;
  // These follow scene/camera.py, and give how far the lens moves a point q at depth 1.
  vec2 pinholeBend(vec2 q) {
    float maxR2 = 1.5 * dot(lens.zw / lens.xy, lens.zw / lens.xy);
    float r2 = min(dot(q, q), maxR2), p1 = distortion[2], p2 = distortion[3];
    return q * r2 * (distortion[0] + r2 * (distortion[1] + r2 * distortion[4]))
      + 2.0 * q.x * q.y * vec2(p1, p2) + vec2(p2, p1) * (r2 + 2.0 * q * q);
  }
  vec2 fisheyeBend(vec2 q) {
    const float STEPS = 12.0, MIN_SLOPE = 0.2, MAX_ANGLE = 1.5;
    float offAxis = max(length(q), 1e-6), stride = min(atan(offAxis), MAX_ANGLE) / STEPS, radius = 0.0, before = 0.0;
    for (float n = 1.0; n <= STEPS; n++) {
      float t = n * stride, t2 = t * t;
      float curve = t * (1.0 + t2 * (distortion[0] + t2 * (distortion[1] + t2 * (distortion[2] + t2 * distortion[3]))));
      radius += max(curve - before, MIN_SLOPE * stride);
      before = curve;
    }
    return q * (radius / offAxis - 1.0);
  }
  vec4 project(vec3 p) {
    vec2 q = p.xy / max(p.z, 0.05), bend = isFisheye ? fisheyeBend(q) : pinholeBend(q);
    vec2 xy = 2.0 * ((p.xy + bend * p.z) * lens.xy + lens.zw * p.z) - p.z;
    return vec4(xy.x, -xy.y, p.z - 0.1, p.z);
  }`;

// The light is that of `exports/overlay/paint.py`.
const MESH = [
  `in vec3 rest, restNormal;
  in vec4 joints, weights;
  in float tone;
  uniform vec3 tones[2];
  uniform vec4 rows[3 * JOINTS];
  out vec3 posed, normal, paint;
  mat3x4 joint(float index) {
    int j = 3 * int(index);
    return mat3x4(rows[j], rows[j + 1], rows[j + 2]);
  }
  mat3x4 blend(vec4 j, vec4 w) { return w.x * joint(j.x) + w.y * joint(j.y) + w.z * joint(j.z) + w.w * joint(j.w); }
  void main() {
    mat3x4 skin = blend(joints, weights);
    paint = tones[int(tone)];
    posed = vec4(rest, 1.0) * skin;
    normal = mat3(T_view_model) * (vec4(restNormal, 0.0) * skin);
    gl_Position = project((T_view_model * vec4(posed, 1.0)).xyz);
  }`,
  `in vec3 normal, paint;
  void main() {
    vec3 n = normalize(normal);
    float key = max(0.25 + 0.75 * dot(n, vec3(-0.45, -0.6, -0.66)), 0.0);
    float gloss = pow(max(dot(n, vec3(-0.25, -0.33, -0.91)), 0.0), 32.0), rim = pow(max(1.0 - abs(n.z), 0.0), 4.0);
    pixel = vec4(min(paint * (0.26 + 0.56 * key - 0.16 * n.z) + 0.14 * gloss + 0.22 * rim, 1.0), 1.0) * colour.a;
  }`,
];
const POINTS = `in vec3 point; out vec3 place;
  void main() { place = point; gl_Position = project((T_view_model * vec4(point, 1.0)).xyz); }`;
const PLAIN = [POINTS, "void main() { pixel = vec4(colour.rgb, 1.0) * colour.a; }"];
const FLOOR = [
  POINTS,
  `in vec3 place; uniform vec3 spot;  // x, z and radius of the part that is lit
  void main() {
    vec2 gap = abs(fract(place.xz + 0.5) - 0.5) / fwidth(place.xz);
    float line = 1.0 - min(min(gap.x, gap.y) / 1.1, 1.0);
    float fade = 1.0 - smoothstep(0.15, 1.0, distance(place.xz, spot.xy) / spot.z);
    pixel = vec4(colour.rgb, 1.0) * colour.a * fade * (0.2 + 0.8 * line);
  }`,
];

/** Without one, WebGL takes the cores that tracking needs, so less is drawn. */
export const HAS_GPU = (() => {
  const gl = document.createElement("canvas").getContext("webgl2", { failIfMajorPerformanceCaveat: true });
  const info = gl?.getExtension("WEBGL_debug_renderer_info");
  return Boolean(gl) && !/swiftshader|llvmpipe/i.test(info ? gl.getParameter(info.UNMASKED_RENDERER_WEBGL) : "");
})();

export class Renderer {
  constructor(canvas, body) {
    const gl = (this.gl = canvas.getContext("webgl2", { antialias: HAS_GPU }));
    if (!gl) throw new Error("This browser has no WebGL2, which draws the meshes. Turn on hardware acceleration.");
    this.body = body;
    this.#prepare();
    canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
    canvas.addEventListener("webglcontextrestored", () => this.#prepare());
  }

  /** Clear the canvas, at the size that it is shown, and look through a lens. */
  begin(lens, distortion = [0, 0, 0, 0, 0], model = "opencv") {
    const { gl } = this;
    const scale = HAS_GPU ? Math.min(devicePixelRatio, 2) : 1;
    resize(gl.canvas, Math.round(gl.canvas.clientWidth * scale), Math.round(gl.canvas.clientHeight * scale));
    gl.viewport(0, 0, gl.canvas.width, gl.canvas.height);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    this.view = { lens, distortion, model };
  }

  /** `person` is what `Body.pose` gives, with its two colours. Matrices are lists of rows. */
  mesh(person, T_view_camera, opacity = 1) {
    const { gl } = this;
    this.#useMesh(person, T_view_camera, opacity);
    gl.disable(gl.BLEND);
    gl.enable(gl.CULL_FACE);
    gl.drawElements(gl.TRIANGLES, this.body.faces.length, gl.UNSIGNED_INT, 0);
  }

  skeleton(person, T_view_camera, opacity = 1) {
    const focalPx = this.view.lens[0] * this.gl.canvas.clientWidth;
    const { bones, joints } = skeleton(person, this.body.parents, T_view_camera, focalPx);
    this.triangles(bones, IDENTITY, [...person.colour.map((level) => level / 255), opacity]);
    this.triangles(joints, IDENTITY, [1, 1, 1, opacity]);
  }

  triangles(points, T_view_model, colour) {
    this.#usePoints(this.programs.plain, points, T_view_model, colour);
    this.gl.drawArrays(this.gl.TRIANGLES, 0, points.length);
  }

  lines(points, T_view_model, colour) {
    this.#usePoints(this.programs.plain, points, T_view_model, colour);
    this.gl.drawArrays(this.gl.LINES, 0, points.length);
  }

  /** A grid of metres that fades out `radius` from (x, z). */
  floor([x, z, radius], T_view_floor, colour) {
    const { gl } = this;
    const corners = [-1, 1].flatMap((i) => [-1, 1].map((k) => [x + i * radius, 0, z + k * radius]));
    this.#usePoints(this.programs.floor, corners, T_view_floor, colour);
    gl.uniform3f(this.programs.floor.at("spot"), x, z, radius);
    gl.depthMask(false);
    gl.drawArrays(gl.TRIANGLE_STRIP, 0, 4);
    gl.depthMask(true);
  }

  /** The vertices as the shader skins them, in the camera's frame. */
  skinned(person) {
    const { gl } = this;
    const [posed, buffer] = [new Float32Array(person.rest.length), gl.createBuffer()];
    this.begin([1, 1, 0.5, 0.5]);
    this.#useMesh(person, IDENTITY, 1);
    gl.bindBufferBase(gl.TRANSFORM_FEEDBACK_BUFFER, 0, buffer);
    gl.bufferData(gl.TRANSFORM_FEEDBACK_BUFFER, posed, gl.STREAM_READ);
    gl.beginTransformFeedback(gl.POINTS);
    gl.drawArrays(gl.POINTS, 0, posed.length / 3);
    gl.endTransformFeedback();
    gl.getBufferSubData(gl.TRANSFORM_FEEDBACK_BUFFER, 0, posed);
    gl.deleteBuffer(buffer);
    return posed;
  }

  #prepare() {
    const { gl, body } = this;
    this.programs = {
      mesh: this.#program(MESH, ["rest", "restNormal", "joints", "weights", "tone"], ["posed"]),
      plain: this.#program(PLAIN, ["point"]),
      floor: this.#program(FLOOR, ["point"]),
    };
    gl.bindVertexArray((this.meshArray = gl.createVertexArray()));
    this.restBuffer = this.#attribute(0, 3, body.template);
    this.#attribute(1, 3, body.normals);
    this.#attribute(2, 4, Float32Array.from(body.skin_joints));
    this.#attribute(3, 4, body.skin_weights);
    this.#attribute(4, 1, Float32Array.from(body.tones));
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
    gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, body.faces, gl.STATIC_DRAW);
    gl.bindVertexArray((this.pointArray = gl.createVertexArray()));
    this.pointBuffer = this.#attribute(0, 3, new Float32Array(3));
    gl.enable(gl.DEPTH_TEST);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
  }

  #program([vertex, fragment], attributes, feedback = []) {
    const { gl } = this;
    const program = gl.createProgram();
    const head = `#version 300 es\nprecision highp float;\nconst int JOINTS = ${this.body.parents.length};\n`;
    const sources = [
      [gl.VERTEX_SHADER, PROJECT + vertex],
      [gl.FRAGMENT_SHADER, `uniform vec4 colour; out vec4 pixel; ${fragment}`],
    ];
    for (const [type, source] of sources) {
      const shader = gl.createShader(type);
      gl.shaderSource(shader, head + source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    attributes.forEach((name, index) => gl.bindAttribLocation(program, index, name));
    gl.transformFeedbackVaryings(program, feedback, gl.SEPARATE_ATTRIBS);
    gl.linkProgram(program);
    if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(`WebGL: ${gl.getProgramInfoLog(program)}`);
    const places = {};
    return { program, at: (name) => (places[name] ??= gl.getUniformLocation(program, name)) };
  }

  #attribute(index, size, values) {
    const { gl } = this;
    const buffer = gl.createBuffer();
    this.#fill(buffer, values);
    gl.enableVertexAttribArray(index);
    gl.vertexAttribPointer(index, size, gl.FLOAT, false, 0, 0);
    return buffer;
  }

  #fill(buffer, values) {
    this.gl.bindBuffer(this.gl.ARRAY_BUFFER, buffer);
    this.gl.bufferData(this.gl.ARRAY_BUFFER, values, this.gl.DYNAMIC_DRAW);
  }

  #use({ program, at }, T_view_model, colour) {
    const { gl, view } = this;
    gl.useProgram(program);
    gl.uniformMatrix4fv(at("T_view_model"), true, T_view_model.flat());
    gl.uniform4fv(at("lens"), view.lens);
    gl.uniform1fv(at("distortion"), view.distortion);
    gl.uniform1i(at("isFisheye"), +(view.model === "fisheye"));
    gl.uniform4fv(at("colour"), colour);
  }

  #useMesh({ rest, rows, colour, joint_colour }, T_view_camera, opacity) {
    const tones = [...colour, ...joint_colour].map((level) => level / 255);
    this.#use(this.programs.mesh, T_view_camera, [1, 1, 1, opacity]);
    this.gl.uniform3fv(this.programs.mesh.at("tones"), tones);
    this.gl.uniform4fv(this.programs.mesh.at("rows"), rows);
    this.gl.bindVertexArray(this.meshArray);
    this.#fill(this.restBuffer, rest);
  }

  #usePoints(program, points, T_view_model, colour) {
    const { gl } = this;
    this.#use(program, T_view_model, colour);
    gl.bindVertexArray(this.pointArray);
    this.#fill(this.pointBuffer, new Float32Array(points.flat()));
    gl.enable(gl.BLEND);
    gl.disable(gl.CULL_FACE);
  }
}

export const IDENTITY = [0, 1, 2, 3].map((i) => [0, 1, 2, 3].map((k) => +(i === k)));

/** Setting a canvas's size clears it and takes time, even if the size is the same. */
export function resize(canvas, width, height) {
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
}
