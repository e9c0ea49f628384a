// Starting the page, and moving between its screens: the welcome, live video, and a take.

import { api, getJson, reasonOf } from "./api.js";
import { Body } from "./draw/body.js";
import { Display } from "./draw/display.js";
import { LiveScreen } from "./live/screen.js";
import { Library, keptWords } from "./takes/library.js";
import { TakeScreen } from "./takes/screen.js";
import { Upload } from "./takes/upload.js";
import { $, tell } from "./ui.js";

const SHORTCUTS = { m: "mirror", r: "record", o: "open", " ": "play", ",": "back", ".": "forward" };

let setup, library, live, takeScreen;

async function start() {
  // A restarted server's address differs only after the `#`, and opening that does not load the page again.
  onhashchange = () => Upload.isAnyAtRisk || location.reload();
  onpageshow = ({ persisted }) => persisted && location.reload();
  let display;
  try {
    setup = await getJson("setup");
    display = new Display(new Body(await (await api("mannequin")).arrayBuffer()));
    library = new Library(setup, { open: showTake, changed, reachable: () => live.reconnect() });
    await library.start();
  } catch (error) {
    if (error.status === 426) {
      const secure = () => (location.protocol = "https:");
      return tell("card", "This page needs HTTPS", error.message, [["Switch to HTTPS", secure]]);
    }
    const reason = error instanceof TypeError ? reasonOf(error) : error.message;
    return tell("card", "Cannot start", reason, [["Try again", () => location.reload()]]);
  }
  live = new LiveScreen(setup, display, library, showTake);
  takeScreen = new TakeScreen(setup, display, library);
  addControls();
  await showFirstScreen();
}

async function showFirstScreen() {
  const [newest] = library.takes;
  const wantsTake = setup.mode !== "watch" || sessionStorage.screen === "take";
  if (newest && wantsTake && newest.filmed_s == null) return showTake(newest.id);
  showWelcome();
  if (setup.mode !== "send") return;
  const permission = await navigator.permissions?.query({ name: "camera" }).catch(() => null);
  if (permission?.state === "granted" && document.body.dataset.screen === "home") showLive();
}

function enter(screen, takeId = null) {
  if (screen !== "live") live.close();
  if (takeId !== takeScreen.id) takeScreen.close();
  document.body.dataset.screen = sessionStorage.screen = screen;
  library.chosen = takeId;
  $("go-live").setAttribute("aria-current", screen === "live");
  showLibrary(false);
}

function showWelcome() {
  if (setup.mode === "watch") return showLive();
  enter("home");
  $("title").textContent = "";
  const text = `Open or drop a video or a picture, or record yourself. ${keptWords(setup)}`;
  tell("card", "Turn a video into 3D motion", text, [
    ["Open a video", () => $("file").click()],
    ["Start the camera", showLive],
  ]);
}

function showLive() {
  enter("live");
  live.open();
}

function showTake(id) {
  if (live.isRecording) return;
  enter("take", id);
  takeScreen.open(id);
}

/** The list of takes has changed. */
function changed() {
  if (!takeScreen) return;
  live.update();
  if (takeScreen.id === null) return;
  if (library.find(takeScreen.id)) takeScreen.update();
  else if (library.takes.length) showTake(library.takes[0].id);
  else showWelcome();
}

function openFiles(files) {
  const uploads = [...files].map((file) => Upload.ofFile(file, library));
  if (uploads.length) showTake(uploads[0].id);
}

function showLibrary(isOpen) {
  document.body.classList.toggle("browsing", isOpen);
  $("menu").setAttribute("aria-expanded", isOpen);
}

function addControls() {
  document.body.dataset.mode = setup.mode;
  $("open").hidden = setup.mode !== "send";
  $("go-live").hidden = false;
  if (setup.mode === "watch") $("go-live").lastElementChild.textContent = "Live view";
  $("open").onclick = () => $("file").click();
  $("go-live").onclick = showLive;
  $("menu").onclick = () => showLibrary(true);
  $("shade").onclick = () => showLibrary(false);
  $("file").onchange = () => {
    openFiles($("file").files);
    $("file").value = "";
  };
  // A clicked button would keep the focus, and Space would then press it again.
  onclick = ({ detail, target }) => detail && target.closest("button")?.blur();
  onkeydown = pressShortcut;
  ondragover = ondragleave = ondrop = dragged;
  onbeforeunload = (event) => void (Upload.isAnyAtRisk && event.preventDefault());
  onpagehide = () => live.leave();
}

function pressShortcut(event) {
  const { key, target } = event;
  if (key === "Escape") showLibrary(false);
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (target.matches("select, #height-m") || (key === " " && target.matches("button"))) return;
  const id = SHORTCUTS[key.toLowerCase()];
  if (!id || (event.repeat && !",.".includes(key))) return;
  if (id === "open" ? $(id).hidden : !$(id).offsetParent) return;
  event.preventDefault();
  $(id).click();
}

function dragged(event) {
  event.preventDefault();
  const takesFiles = setup.mode === "send" && event.dataTransfer.types.includes("Files");
  $("drop").hidden = !takesFiles || event.type !== "dragover";
  if (takesFiles && event.type === "drop") openFiles(event.dataTransfer.files);
}

start();
