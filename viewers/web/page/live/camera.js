// This device's cameras.

import { $ } from "../ui.js";

const PROBLEMS = {
  NotAllowedError: ["The camera is blocked", "Allow it in this site's settings, beside the address. Or open a video."],
  NotFoundError: ["No camera was found", "Connect one, or open a video."],
  NotReadableError: ["The camera is busy", "Another program may be using it. Close that, then try again."],
  TypeError: [
    "The camera is blocked",
    "Browsers allow it only on localhost or over HTTPS. You can still open a video.",
  ],
};

/** The chosen camera's stream, or else that of the one that faces the user. */
export async function openCamera(deviceId) {
  const choice = deviceId ? { deviceId: { exact: deviceId } } : { facingMode: "user" };
  return navigator.mediaDevices.getUserMedia({ video: { width: 1280, height: 720, frameRate: 30, ...choice } });
}

/** A title and advice, for an error of `openCamera`. */
export const cameraProblem = (error) => PROBLEMS[error.name] ?? ["The camera did not start", error.message];

export async function listCameras(chosen) {
  const devices = (await navigator.mediaDevices?.enumerateDevices()) ?? [];
  const cameras = devices.filter(({ kind }) => kind === "videoinput");
  const options = cameras.map(({ label, deviceId }, n) => new Option(label || `Camera ${n + 1}`, deviceId));
  $("cameras").replaceChildren(...options);
  $("cameras").selectedIndex = Math.max(
    cameras.findIndex(({ deviceId }) => deviceId === chosen),
    0,
  );
  $("cameras").hidden = cameras.length < 2;
}
