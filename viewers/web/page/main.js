// The page's controls, and what it says is happening.

import { Body } from "./body.js";
import { $, Display } from "./display.js";
import { Sending, Watching } from "./feeds.js";
import { Link, Refusal, api, playing } from "./link.js";
import { addTimeline } from "./timeline.js";

const RETRY_MS = 1500;
const NOBODY_MS = 1000;
const CAMERA_PROBLEMS = {
  NotAllowedError: ["The camera is blocked", "Allow it in this site's settings, beside the address. Or open a video."],
  NotFoundError: ["No camera was found", "Connect one, or open a video."],
  NotReadableError: ["The camera is busy", "Another program may be using it. Close that, then try again."],
};

let setup, display;
/** What is being tracked: its mode, its feed, its link, and how to end it. */
let current = null;
let recording = null;

/** A card covers the picture and may offer an action; a pill leaves it in view. */
function tell(kind, title, text = "", action = null) {
  const [notice, button] = [$("notice"), $("notice-action")];
  notice.hidden = !kind;
  button.onclick = () => action[1]();
  // A screen reader would read out the same words again.
  if (!kind || ($("notice-title").textContent === title && $("notice-text").textContent === text)) return;
  notice.dataset.kind = kind;
  $("notice-title").textContent = title;
  $("notice-text").textContent = text;
  Object.assign(button, { hidden: !action, textContent: action?.[0] ?? "" });
}

async function start() {
  try {
    setup = await (await api("setup")).json();
    display = new Display(new Body(await (await api("mannequin")).arrayBuffer()));
  } catch (error) {
    if (error.status !== 426)
      return tell("card", "Cannot start", error.message, ["Try again", () => location.reload()]);
    return tell("card", "This page needs HTTPS", error.message, [
      "Switch to HTTPS",
      () => (location.protocol = "https:"),
    ]);
  }
  addControls();
  if (setup.timeline) addTimeline(setup.timeline, (message) => current?.link?.send(message));
  if (setup.source !== null) {
    Object.assign($("source"), { hidden: false, textContent: setup.source });
    return follow({ mode: "watch", feed: new Watching(display) });
  }
  $("open").hidden = false;
  const permission = await navigator.permissions?.query({ name: "camera" }).catch(() => null);
  if (permission?.state === "granted" || !navigator.mediaDevices) return useCamera();
  const promise = "The video goes only to the livemesh server at this address, and is kept only if you record.";
  tell("card", "See yourself in 3D", promise, ["Start the camera", useCamera]);
}

async function useCamera(deviceId) {
  if (!navigator.mediaDevices) {
    const advice = "Browsers allow the camera only on localhost or over HTTPS. You can still open a video.";
    return tell("card", "The camera is blocked", advice);
  }
  await end();
  tell("card", "Starting the camera", "Allow it, if the browser asks.");
  let stream;
  try {
    const choice = deviceId ? { deviceId: { exact: deviceId } } : { facingMode: "user" };
    stream = await navigator.mediaDevices.getUserMedia({
      video: { width: 1280, height: 720, frameRate: 30, ...choice },
    });
  } catch (error) {
    await listCameras();
    const problem = CAMERA_PROBLEMS[error.name] ?? ["The camera did not start", error.message];
    return tell("card", ...problem, ["Try again", useCamera]);
  }
  const [track] = stream.getVideoTracks();
  track.onended = async () => {
    await stopRecording();
    await end();
    tell("card", "The camera has stopped", "It was unplugged, or another program took it.", ["Try again", useCamera]);
  };
  setMirror(track.getSettings().facingMode !== "environment");
  follow({ mode: "send", feed: new Sending(playing(stream), display), release: () => track.stop() });
  await listCameras(track.getSettings().deviceId);
}

async function listCameras(chosen, fileName) {
  const devices = (await navigator.mediaDevices?.enumerateDevices()) ?? [];
  const cameras = devices.filter(({ kind }) => kind === "videoinput");
  const options = cameras.map(({ label, deviceId }, n) => new Option(label || `Camera ${n + 1}`, deviceId));
  if (!chosen) options.unshift(Object.assign(new Option(fileName ?? "Choose a camera"), { disabled: true }));
  $("cameras").replaceChildren(...options);
  $("cameras").selectedIndex = chosen ? cameras.findIndex(({ deviceId }) => deviceId === chosen) : 0;
  $("cameras").hidden = !cameras.length && !fileName;
}

/** A file plays here like a camera. Only one that this browser cannot decode is uploaded, and played by the server. */
async function useFile(file) {
  if (!file || recording) return;
  await end();
  tell("card", "Opening", file.name);
  setMirror(false);
  listCameras(null, file.name);
  const url = URL.createObjectURL(file);
  const video = playing(url);
  await new Promise((resolve) => (video.onloadeddata = video.onerror = resolve));
  if (video.videoWidth) {
    return follow({ mode: "send", feed: new Sending(video, display), release: () => URL.revokeObjectURL(url) });
  }
  video.remove();
  URL.revokeObjectURL(url);
  if (file.size > setup.limits.upload_bytes) {
    const most = `${Math.round(setup.limits.upload_bytes / 2 ** 20)} MB`;
    return tell("card", "That file is too large", `This browser cannot play it, and the server takes at most ${most}.`);
  }
  follow({ mode: "upload", feed: new Watching(display), file });
}

async function follow(source) {
  const ending = end();
  current = source;
  await ending;
  tell("pill", "Connecting");
  connect(source);
}

async function end() {
  const source = current;
  current = null;
  source?.feed.stop();
  source?.release?.();
  display.clear();
  showRecording(null);
  await source?.link?.close();
}

async function connect(source) {
  if (source !== current) return;
  const { mode, feed } = source;
  const link = (source.link = new Link(mode, feed.canvas, {
    message: (message) => heard(source, message),
    frame: (...frame) => feed.frame(...frame),
    closed: () => dropped(source),
  }));
  feed.onFrame = () => link.sendFrame();
  try {
    await link.open(setup.ice_servers);
  } catch (error) {
    link.close();
    if (error instanceof Refusal) refused(source, error.message);
    else dropped(source);
  }
}

function dropped(source) {
  if (source !== current) return;
  source.loss ||= recording ? " The recording was lost with it." : "";
  showRecording(null);
  display.clear();
  tell("card", "The connection was lost", `Trying again. Is the server still running?${source.loss}`);
  setTimeout(connect, RETRY_MS, source);
}

function refused(source, reason) {
  if (source !== current) return;
  source.link.close();
  showRecording(null);
  display.clear();
  const again = () => {
    tell("pill", "Connecting");
    connect(source);
  };
  tell("card", "Not connected", reason, ["Try again", again]);
}

function heard(source, message) {
  if (message.type === "result") {
    source.feed.result(message);
    if (message.people.length) source.seenAt = performance.now();
    if (performance.now() < source.quietUntil) return;
    if (performance.now() - source.seenAt < NOBODY_MS) tell(null);
    else tell("pill", "Nobody in view", source.mode === "send" ? "Step back until your head and shoulders show." : "");
  } else if (message.type === "hello") {
    Object.assign(source, { seenAt: performance.now(), quietUntil: 0, loss: "" });
    document.body.classList.toggle("flipped", message.flipped);
    showRecording(null);
    tell("pill", source.file ? "Uploading" : "Waiting for the first frame");
    if (source.file) upload(source);
  } else if (message.type === "status") {
    if (message.message) tell("pill", message.message);
    source.quietUntil = message.message ? Infinity : 0;
  } else if (message.type === "recorded") {
    offerDownload(source, message);
  } else if (message.type === "error") {
    refused(source, message.message);
  }
}

async function upload(source) {
  try {
    await api(`visits/${source.link.visit}/upload`, { method: "PUT", body: source.file });
  } catch (error) {
    refused(source, error.message);
  }
}

function showRecording(state) {
  clearInterval(recording?.timer);
  recording?.saved?.();
  recording = state;
  const isOpen = Boolean(current?.link?.visit);
  Object.assign($("record"), { className: state ? "on" : "", textContent: "Record", disabled: !isOpen });
  $("cameras").disabled = $("open").disabled = Boolean(state);
}

function startRecording() {
  const since = performance.now();
  const tick = () => {
    const seconds = Math.floor((performance.now() - since) / 1000);
    $("record").textContent = `Stop ${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
    if (seconds >= setup.limits.recording_s) stopRecording();
  };
  current.link.send({ type: "record", on: true });
  showRecording({ timer: setInterval(tick, 250) });
  tick();
}

async function stopRecording() {
  if (!recording || recording.saved) return;
  clearInterval(recording.timer);
  current.link.send({ type: "record", on: false });
  $("record").textContent = "Saving";
  await new Promise((resolve) => (recording.saved = resolve));
}

/** The file is fetched at once, since the server forgets it when this visit ends. */
async function offerDownload(source, { problem }) {
  try {
    if (problem) throw new Error(problem);
    const zip = await (await api(`visits/${source.link.visit}/recording`)).blob();
    const name = `livemesh-${new Date().toISOString().slice(0, 19).replace(/\D/g, "")}.zip`;
    URL.revokeObjectURL($("download").href);
    Object.assign($("download"), { href: URL.createObjectURL(zip), download: name, hidden: false });
    $("download").textContent = `Download ${Math.max(zip.size / 1e6, 0.1).toFixed(1)} MB`;
  } catch (error) {
    source.quietUntil = performance.now() + 5000;
    tell("pill", "Nothing was recorded", error.message);
  }
  showRecording(null);
}

function setMirror(isOn) {
  display.mirrored = isOn;
  $("mirror").setAttribute("aria-checked", isOn);
}

function addControls() {
  $("mirror").onclick = () => setMirror($("mirror").getAttribute("aria-checked") !== "true");
  $("record").onclick = () => (recording ? stopRecording() : startRecording());
  $("cameras").onchange = () => useCamera($("cameras").value);
  $("open").onclick = () => $("file").click();
  $("file").onchange = () => {
    useFile($("file").files[0]);
    $("file").value = "";
  };
  onkeydown = ({ key, target, repeat, ctrlKey, metaKey, altKey }) => {
    if (repeat || ctrlKey || metaKey || altKey || target === $("cameras")) return;
    const control = $({ m: "mirror", r: "record", o: "open" }[key.toLowerCase()]);
    if (control && !control.hidden) control.click();
  };
  ondragover =
    ondragleave =
    ondrop =
      (event) => {
        event.preventDefault();
        const takesFiles = setup.source === null && !recording;
        $("drop").hidden = !takesFiles || event.type !== "dragover";
        if (takesFiles && event.type === "drop") useFile(event.dataTransfer.files[0]);
      };
  onbeforeunload = (event) => void (recording && event.preventDefault());
  onpagehide = () => current?.link?.close();
  onpageshow = ({ persisted }) => persisted && location.reload();
}

start();
