// The list of a take's downloads.

import { address, api, reasonOf } from "../api.js";
import { $, element } from "../ui.js";

export function showDownloads(take, downloads) {
  const rows = downloads.map(({ name, label, use }) => madeOnDemand(`takes/${take.id}/downloads/${name}`, label, use));
  if (take.kind !== "file") rows.push(row(`takes/${take.id}/footage`, "Video", "The recording, as it was filmed"));
  $("formats").replaceChildren(...rows.map((link) => element("li", {}, link)));
  $("downloads").showModal();
}

function row(path, label, use) {
  return element("a", { href: address(path), download: "" }, element("b", {}, label), element("small", {}, use));
}

/** The server is asked to make the file first, since a browser would show neither the wait nor the reason for a failure. */
function madeOnDemand(path, label, use) {
  const link = row(path, label, use);
  const show = (className, words) => {
    link.className = className;
    link.lastChild.textContent = words;
  };
  link.onclick = async (event) => {
    event.preventDefault();
    if (link.className === "busy") return;
    show("busy", "Preparing…");
    try {
      await api(path, { method: "POST" });
      row(path, label, use).click();
      show("", use);
    } catch (error) {
      show("failed", reasonOf(error));
    }
  };
  return link;
}
