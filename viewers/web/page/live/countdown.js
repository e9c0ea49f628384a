// A countdown that can be seen and heard from across a room.

import { $ } from "../ui.js";

const TICK_HZ = 660;
const GO_HZ = 990;

let audio;

function beep(frequency, seconds) {
  audio ??= new AudioContext();
  const tone = new OscillatorNode(audio, { frequency });
  tone.connect(new GainNode(audio, { gain: 0.12 })).connect(audio.destination);
  tone.start();
  tone.stop(audio.currentTime + seconds);
}

/** Call `go` after that many seconds, which must be at least one. Gives a function that calls it off. */
export function countDown(seconds, go) {
  const cancel = () => {
    clearInterval(timer);
    $("count").hidden = true;
  };
  const tick = () => {
    beep(seconds ? TICK_HZ : GO_HZ, seconds ? 0.08 : 0.3);
    Object.assign($("count"), { hidden: false, textContent: seconds });
    if (seconds--) return;
    cancel();
    go();
  };
  const timer = setInterval(tick, 1000);
  tick();
  return cancel;
}
