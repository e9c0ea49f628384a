// Video elements, which the page never shows itself: it draws their frames.

/** A silent video of a stream or an address. It is in the page, unseen, since phones play no other. */
export function hiddenVideo(source) {
  const video = Object.assign(document.createElement("video"), { muted: true, playsInline: true, loop: true });
  video[typeof source === "string" ? "src" : "srcObject"] = source;
  video.ariaHidden = "true";
  document.body.append(video);
  video.play().catch(() => {});
  return video;
}

/** Call back with each new frame's details. Gives a function that stops that, and removes the video. */
export function eachFrame(video, callback) {
  let request;
  const next = (now, details) => {
    request = video.requestVideoFrameCallback(next);
    if (details) callback(details);
  };
  next();
  return () => {
    video.cancelVideoFrameCallback(request);
    video.remove();
  };
}
