// The live screen: this device's camera or the server's source, its connection, and recording it.

import { Refusal, reasonOf } from "../api.js";
import { listPeople } from "../draw/people.js";
import { $, clock, isOn, setText, tell } from "../ui.js";
import { hiddenVideo } from "../video.js";
import { cameraProblem, listCameras, openCamera } from "./camera.js";
import { countDown } from "./countdown.js";
import { Sending, Watching } from "./feeds.js";
import { Figures } from "./figures.js";
import { Link } from "./link.js";
import { CameraRecording, ServerRecording } from "./recording.js";

const RETRY_MS = 1500;
const NOBODY_MS = 1000;
const TICK_MS = 250;
const DOUBLE_PRESS_MS = 600;
const WARNING_S = 30; // Before the limit of a recording's length.
// A camera that gives no pictures for this long has been taken away, as phones do with a hidden tab.
const MUTED_MS = 1500;

export class LiveScreen {
  /** What is being shown: its feed, its link, and for a camera its stream. It is made anew for each attempt. */
  #source = null;
  #recording = null;
  #cancelCountdown = null;
  #isChanging = false;
  #pressedAt = -Infinity;
  #figures = new Figures();

  /** `onRecorded` is given the id of each take when its recording ends. */
  constructor(setup, display, library, onRecorded) {
    Object.assign(this, { setup, display, library, onRecorded });
    $("mirror").onclick = () => this.#mirror(!isOn($("mirror")));
    $("record").onclick = ({ detail: clicks }) => clicks > 1 || this.#pressRecord();
    $("cameras").onchange = () => this.#useCamera($("cameras").value);
    $("countdown").value = localStorage.countdown ?? $("countdown").value;
    $("countdown").onchange = () => {
      localStorage.countdown = $("countdown").value;
      $("countdown").blur();
    };
    setInterval(() => this.update(), TICK_MS);
  }

  get isRecording() {
    return this.#recording !== null;
  }

  open() {
    if (this.#source) return;
    setText($("title"), this.setup.source ?? "Camera");
    if (this.setup.mode === "send") return this.#useCamera();
    this.#begin().feed = new Watching(this.#screenFor(this.#source));
    this.#mirror(isOn($("mirror")));
    const running = this.library.takes.find(({ filmed_s }) => filmed_s != null);
    if (running) this.#recording = new ServerRecording(running.id, this.library);
    this.#connect(this.#source);
  }

  close() {
    const source = this.#source;
    if (!source) return;
    this.#source = null;
    this.#endCountdown();
    source.feed?.stop();
    source.stream?.getTracks().forEach((track) => track.stop());
    this.closing = source.link?.close();
    document.body.classList.remove("flipped");
    this.display.reset();
  }

  /** The page is being closed or reloaded. */
  leave() {
    this.#recording?.abandon();
    this.#source?.link?.close();
  }

  /** The server is back. */
  reconnect() {
    if (this.#source?.wasRefused) this.#connect(this.#source);
  }

  /** Keep the controls true, and end a recording that has met its end. */
  update() {
    const [source, recording, { limits, mode }] = [this.#source, this.#recording, this.setup];
    const isLocked = Boolean(recording || this.#cancelCountdown);
    document.body.classList.toggle("recording", Boolean(recording));
    $("cameras").disabled = $("countdown").disabled = $("takes").inert = $("open").disabled = isLocked;
    if (!source) return;
    this.#figures.expire();
    $("record").disabled = !isLocked && !source.link?.visit;
    const leftS = limits.recording_s - (recording?.seconds ?? 0);
    const time =
      leftS < WARNING_S ? `${Math.max(Math.ceil(leftS), 0)} s left` : clock(Math.floor(recording?.seconds ?? 0));
    setText($("record"), recording ? `Stop ${time}` : this.#cancelCountdown ? "Cancel" : "Record");
    if (recording?.isOver) this.#stopRecording();
    else if (recording && mode === "send" && leftS <= 0) this.#stopRecording(limits.recording_note);
  }

  #begin() {
    this.close();
    this.display.reset({ onChoose: (id) => (this.display.chosen = id) });
    this.display.scene.resetOrbit();
    this.#figures.clear();
    return (this.#source = { seenAt: 0, quietUntil: 0 });
  }

  async #useCamera(deviceId) {
    const source = this.#begin();
    const again = [["Try again", () => this.#useCamera()]];
    tell("card", "Starting the camera", "Allow it, if the browser asks.");
    let stream;
    try {
      stream = await openCamera(deviceId);
    } catch (error) {
      if (source !== this.#source) return;
      tell("card", ...cameraProblem(error), again);
      return listCameras(deviceId);
    }
    const [track] = stream.getVideoTracks();
    if (source !== this.#source) return track.stop(); // The user has gone on to something else meanwhile.
    track.onended = () => {
      if (this.#recording) return; // It ends by itself, and its take opens.
      this.#begin();
      tell("card", "The camera has stopped", "It was unplugged, or another program took it.", again);
    };
    const note = "The recording ended here, when the device paused its camera.";
    track.onmute = () => setTimeout(() => track.muted && this.#stopRecording(note), MUTED_MS);
    this.#mirror(track.getSettings().facingMode !== "environment");
    Object.assign(source, { stream, feed: new Sending(hiddenVideo(stream), this.#screenFor(source)) });
    this.#connect(source);
    await listCameras(track.getSettings().deviceId);
  }

  /** What a feed draws on. */
  #screenFor(source) {
    const { display } = this;
    return {
      preview: (picture) => display.preview(picture),
      show: (result, picture, age) => {
        display.show(result, picture, true, age);
        if (!this.#figures.count(result, age()) && source.listed === result.people.length) return;
        source.listed = result.people.length;
        const words = ({ distance_m, height_m }) => `${distance_m.toFixed(1)} m away · ${height_m.toFixed(2)} m tall`;
        listPeople(result.people, display.chosen, words, display.onChoose);
      },
    };
  }

  async #connect(source) {
    if (source !== this.#source) return;
    if (!source.link || source.wasRefused) tell("pill", "Connecting");
    source.wasRefused = false;
    await this.closing; // The last visit may hold the server's only place.
    if (source !== this.#source) return;
    const { feed } = source;
    const link = (source.link = new Link(this.setup.mode, feed.canvas, {
      message: (message) => source === this.#source && this.#heard(source, message),
      frame: (...frame) => feed.frame(...frame),
      closed: () => this.#dropped(source),
    }));
    feed.onFrame = () => link.sendFrame();
    try {
      await link.open(this.setup.ice_servers);
    } catch (error) {
      link.close();
      if (error instanceof Refusal) this.#refused(source, error.message);
      else this.#dropped(source);
    }
  }

  #heard(source, message) {
    if (message.type === "result") {
      source.feed.result(message);
      if (message.people.length) source.seenAt = performance.now();
      if (source.status || performance.now() < source.quietUntil) return;
      if (performance.now() - source.seenAt < NOBODY_MS) tell(null);
      else tell("pill", "Nobody in view", source.stream ? "Step back until your head and shoulders show." : "");
    } else if (message.type === "hello") {
      Object.assign(source, { seenAt: performance.now(), status: "" });
      source.feed.restart();
      document.body.classList.toggle("flipped", message.flipped);
      tell("pill", "Waiting for the first frame");
      this.update();
    } else if (message.type === "status") {
      source.status = message.message;
      if (message.message) tell("pill", message.message);
    } else if (message.type === "error") {
      this.#refused(source, message.message);
    }
  }

  #dropped(source) {
    if (source !== this.#source) return;
    // A browser does not tell a page why a WebSocket was refused, but the list of takes will have been told.
    this.#tellOfLoss("The connection was lost", `${this.library.trouble} Trying again.`.trim(), []);
    setTimeout(() => this.#connect(source), RETRY_MS);
  }

  #refused(source, reason) {
    if (source !== this.#source) return;
    source.link.close();
    source.wasRefused = true;
    const [title, ...rest] = reason.split(/(?<=[.:]) /);
    const text = rest.join(" ").replace(/^./, (letter) => letter.toUpperCase());
    this.#tellOfLoss(title.replace(/[.:]$/, ""), text, [["Try again", () => this.#connect(source)]]);
    if (this.#recording) setTimeout(() => this.reconnect(), RETRY_MS);
  }

  #tellOfLoss(title, text, actions) {
    this.display.clear();
    if (!this.#recording) tell("card", title, text, actions);
    else if (this.#source.stream) tell("pill", title, "Still recording. The take is sent when the server is back.");
    else tell("card", title, "The server keeps what it has recorded. It opens here when the server is back.");
  }

  #mirror(isWanted) {
    this.display.mirrored = isWanted;
    $("mirror").setAttribute("aria-checked", isWanted);
  }

  #pressRecord() {
    if (this.#isChanging || performance.now() - this.#pressedAt < DOUBLE_PRESS_MS) return;
    this.#pressedAt = performance.now();
    const seconds = Number($("countdown").value);
    if (this.#recording) this.#stopRecording();
    else if (this.#cancelCountdown) this.#endCountdown();
    else if (seconds) this.#cancelCountdown = countDown(seconds, () => this.#startRecording());
    else this.#startRecording();
    this.update();
  }

  #endCountdown() {
    this.#cancelCountdown?.();
    this.#cancelCountdown = null;
  }

  async #startRecording() {
    const { stream } = this.#source;
    this.#endCountdown();
    await this.#change("Cannot record", async () => {
      this.#recording = stream ? new CameraRecording(stream, this.library) : await ServerRecording.start(this.library);
    });
  }

  async #stopRecording(note) {
    const recording = this.#recording;
    if (!recording || this.#isChanging) return;
    await this.#change("Cannot stop the recording", async () => {
      await recording.stop(note);
      this.#recording = null;
      this.library.show();
      if (this.library.find(recording.id)) this.onRecorded(recording.id);
    });
  }

  async #change(failure, act) {
    this.#isChanging = true;
    try {
      await act();
    } catch (error) {
      if (this.#source) this.#source.quietUntil = performance.now() + 4 * RETRY_MS;
      tell("pill", failure, error instanceof DOMException ? error.message : reasonOf(error));
    }
    this.#isChanging = false;
    this.update();
  }
}
