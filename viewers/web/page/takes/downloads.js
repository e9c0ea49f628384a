// The list of a take's downloads.

import { address, api, reasonOf } from "../api.js";
import { $, element } from "../ui.js";

export function showDownloads(take, downloads) {
  const rows = downloads.map(({ name, label, use }) => madeOnDemand(`takes/${take.id}/downloads/${name}`, label, use));
  if (downloads.some(({ name }) => name === "glb")) rows.push(onCharacter(take));
  if (take.kind !== "file") rows.push(row(`takes/${take.id}/footage`, "Video", "The recording, as it was filmed"));
  $("formats").replaceChildren(...rows.map((link) => element("li", {}, link)));
  $("downloads").showModal();
}

function row(path, label, use) {
  return element("a", { href: address(path), download: "" }, element("b", {}, label), element("small", {}, use));
}

/** The server is asked to make the file first, since a browser would show neither the wait nor why it failed. */
function madeOnDemand(path, label, use) {
  const link = row(path, label, use);
  link.onclick = async (event) => {
    event.preventDefault();
    if (link.className === "busy") return;
    show(link, "busy", "Preparing…");
    try {
      await api(path, { method: "POST" });
      row(path, label, use).click();
      show(link, "", use);
    } catch (error) {
      show(link, "failed", reasonOf(error));
    }
  };
  return link;
}

/** The visitor picks a rigged file, and gets it back animated. */
function onCharacter(take) {
  const path = `takes/${take.id}/character`;
  const use = "Animate a rigged model or VRM";
  const link = row(path, "Your character", use);
  const picker = element("input", { type: "file", accept: ".glb,.vrm,.gltf" });
  link.onclick = (event) => {
    event.preventDefault();
    if (link.className !== "busy") picker.click();
  };
  picker.onchange = async () => {
    const [file] = picker.files;
    show(link, "busy", "Preparing…");
    try {
      const href = URL.createObjectURL(await (await api(path, { method: "POST", body: file })).blob());
      element("a", { href, download: `${file.name.replace(/\.\w+$/, "")}-motion.glb` }).click();
      show(link, "", use);
    } catch (error) {
      show(link, "failed", reasonOf(error));
    }
    picker.value = "";
  };
  return link;
}

function show(link, className, words) {
  link.className = className;
  link.lastChild.textContent = words;
}
