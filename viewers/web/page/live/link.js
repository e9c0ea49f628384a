// One connection to the server: WebRTC, or a WebSocket where that does not get through.

import { address, api, option } from "../api.js";
import { eachFrame, hiddenVideo } from "../video.js";

const RTC_WAIT_MS = 4000;
const PING_MS = 1000;
const SILENT_PINGS = 6;
const MAX_BITS_PER_S = 5e6;

let rtcWorks = option("transport") !== "websocket" && "RTCPeerConnection" in window;

/**
 * `on` has `message(message)`, `closed()`, and for a watcher `frame(image, width, height)`.
 * A sender gives `canvas`, and calls `sendFrame` whenever it has drawn on it.
 */
export class Link {
  visit = null;
  sendFrame = () => {};
  #send = () => {};
  #undo = [];
  #closed = false;
  #unanswered = 0;

  constructor(mode, canvas, on) {
    Object.assign(this, { canvas, on, query: { mode, stamped: 1 } });
  }

  async open(iceServers) {
    if (!rtcWorks || !(await this.#openRtc(iceServers))) {
      await this.#hangUp();
      if (this.#closed) return;
      await this.#openSocket();
      rtcWorks = false;
    }
    const timer = setInterval(
      () => (++this.#unanswered > SILENT_PINGS ? this.#lost() : this.send({ type: "ping" })),
      PING_MS,
    );
    this.#undo.push(() => clearInterval(timer));
    if (this.#closed) this.#hangUp();
  }

  send(message) {
    this.#send(JSON.stringify(message));
  }

  close() {
    this.#closed = true;
    return this.#hangUp();
  }

  async #hangUp() {
    this.#send = this.sendFrame = () => {};
    for (const undo of this.#undo.splice(0)) undo();
    const visit = this.visit;
    this.visit = null;
    if (visit) await api(`visits/${visit}`, { method: "DELETE", keepalive: true }).catch(() => {});
  }

  #lost() {
    if (this.#closed) return;
    this.close();
    this.on.closed();
  }

  #heard(text) {
    if (this.#closed) return;
    const message = JSON.parse(text);
    this.#unanswered = 0;
    if (message.type === "hello") this.visit = message.visit;
    this.on.message(message);
  }

  async #openRtc(iceServers) {
    const peer = new RTCPeerConnection({ iceServers, bundlePolicy: "max-bundle" });
    const track = this.canvas?.captureStream().getVideoTracks()[0];
    if (track) track.contentHint = "motion";
    const { sender, receiver } = peer.addTransceiver(track ?? "video", { direction: track ? "sendonly" : "recvonly" });
    const channel = peer.createDataChannel("livemesh");
    this.#undo.push(() => {
      channel.onclose = channel.onmessage = null;
      track?.stop();
      peer.close();
    });
    channel.onmessage = ({ data }) => this.#heard(data);
    await peer.setLocalDescription();
    if (iceServers.length) {
      await within(RTC_WAIT_MS, (done) => (peer.onicecandidate = ({ candidate }) => candidate || done()));
    }
    const answer = await (await api("offer", { method: "POST", body: peer.localDescription.sdp }, this.query)).json();
    this.visit = answer.visit;
    if (this.#closed) return false;
    const opened = within(RTC_WAIT_MS, (done) => (channel.onopen = done));
    await peer.setRemoteDescription({ type: "answer", sdp: answer.sdp });
    if (!(await opened)) return false;
    channel.onclose = () => this.#lost();
    this.#send = (text) => channel.readyState === "open" && channel.send(text);
    if (track) {
      const parameters = { ...sender.getParameters(), degradationPreference: "maintain-framerate" };
      parameters.encodings[0].maxBitrate = MAX_BITS_PER_S;
      await sender.setParameters(parameters);
    } else {
      receiver.jitterBufferTarget = 0;
      const video = hiddenVideo(new MediaStream([receiver.track]));
      this.#undo.push(eachFrame(video, () => this.on.frame(video, video.videoWidth, video.videoHeight)));
    }
    return true;
  }

  async #openSocket() {
    const socket = new WebSocket(address("socket", this.query).href.replace("http", "ws"));
    this.#undo.push(() => socket.close());
    socket.onmessage = async ({ data }) => {
      if (typeof data === "string") return this.#heard(data);
      const image = await createImageBitmap(data);
      if (!this.#closed) this.on.frame(image, image.width, image.height);
      image.close();
      socket.send(new ArrayBuffer(0));
    };
    await new Promise((resolve, reject) => Object.assign(socket, { onopen: resolve, onerror: reject }));
    socket.onclose = () => this.#lost();
    this.#send = (data) => socket.readyState === WebSocket.OPEN && socket.send(data);
    let encoding = false;
    this.sendFrame = () => {
      if (encoding || socket.bufferedAmount) return;
      encoding = true;
      const encoded = (jpeg) => {
        encoding = false;
        this.#send(jpeg);
      };
      this.canvas.toBlob(encoded, "image/jpeg", 0.8);
    };
  }
}

/** Whether `start` calls its argument in time. */
function within(ms, start) {
  return new Promise((resolve) => {
    setTimeout(resolve, ms, false);
    start(() => resolve(true));
  });
}
