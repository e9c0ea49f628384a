// One take's screen: its progress until it has a result, and then the review of that.

import { getJson, reasonOf } from "../api.js";
import { listPeople } from "../draw/people.js";
import { $, element, isOn, setText, tell } from "../ui.js";
import { showDownloads } from "./downloads.js";
import { activity } from "./library.js";
import { Player } from "./player.js";
import { Timeline } from "./timeline.js";

const CENTIMETRES_FROM = 40; // A height of this or more was typed in centimetres.

export class TakeScreen {
  id = null;
  #revision = null;
  #outline = null;
  #player = null;
  #timeline = new Timeline();
  /** Why the last thing that the user asked for was not done. */
  #refusal = "";

  constructor(setup, display, library) {
    Object.assign(this, { display, library, isEditable: setup.mode !== "review" });
    $("delete").hidden = !this.isEditable;
    $("delete").onclick = () => this.#askToDelete();
    $("download").onclick = () => showDownloads(this.#take, this.#outline?.downloads ?? []);
    $("as-mesh").onclick = $("as-skeleton").onclick = ({ target }) => this.#drawAs(target);
    $("more").onclick = () =>
      $("more").setAttribute("aria-expanded", $("more").getAttribute("aria-expanded") !== "true");
    $("opacity").oninput = () => this.#applyLook();
    $("height").onsubmit = (event) => {
      event.preventDefault();
      this.#setHeight();
    };
    for (const part of this.isEditable ? setup.parts : []) {
      const control = element("button", { value: part, textContent: part[0].toUpperCase() + part.slice(1) });
      control.setAttribute("role", "switch");
      control.title = `Track the take again, with or without the ${part}`;
      control.onclick = () => this.#switchPart(part, !isOn(control));
      $("parts").append(control);
    }
  }

  get #take() {
    return this.library.find(this.id);
  }

  open(id) {
    this.id = id;
    this.update();
  }

  close() {
    if (this.id === null) return;
    this.#unload();
    this.id = null;
    this.#refusal = "";
    $("downloads").close();
  }

  /** Show the take as it now is. */
  update() {
    const take = this.#take;
    setText($("title"), take.name);
    if (take.revision === null) this.#unload();
    else if (take.revision !== this.#revision) this.#load(take);
    $("download").disabled = !this.#outline && (take.kind === "file" || take.state !== "stopped");
    for (const control of $("parts").children) {
      control.setAttribute("aria-checked", take.choices?.parts.includes(control.value) ?? false);
    }
    const remark = this.#refusal || (this.#outline ? take.problem || take.note || this.#player.problem : "");
    $("remark").hidden = !remark;
    setText($("remark"), remark);
    this.#tell(take);
  }

  #tell(take) {
    const { upload } = take;
    const doing = activity(take);
    const cancel = ["Cancel", () => this.#try(this.library.act(take.id, "cancel"))];
    const rescue = upload && take.kind !== "file" ? [["Save the video", () => upload.save()]] : [];
    const trouble = upload ? upload.delay : this.library.trouble;
    if (trouble && !upload?.problem) {
      const comfort = upload
        ? "Keep this page open, and the take is sent when it is back."
        : "Your take is kept there.";
      const text = this.isEditable ? `${trouble} ${comfort}` : trouble;
      tell(this.#outline ? "pill" : "card", "Waiting for the server", text, rescue);
    } else if (doing && this.#outline) {
      tell("pill", doing.words === "Tracking" ? "Solving again" : doing.words, "", [cancel], doing.share);
    } else if (doing) {
      const drop = ["Cancel", () => this.#try(this.library.delete(take.id))];
      const actions = take.state === "waiting" ? [cancel] : take.kind === "file" ? [drop] : [];
      tell("card", doing.words, progressWords(take), actions, doing.share);
    } else if (take.revision === null) {
      this.#tellWhyStopped(take, rescue);
    } else if (this.#outline) {
      tell(this.#outline.people.length ? null : "pill", "Nobody was found in this take");
    } else if (!this.#refusal) {
      tell("card", "Opening", "", [], NaN);
    } else {
      tell("card", "This take cannot be opened", "", [["Try again", () => location.reload()]]);
    }
  }

  #tellWhyStopped(take, rescue) {
    const again = () => this.#solve({});
    if (!take.problem) {
      tell("card", "Cancelled", "The video and the work so far are kept.", [["Carry on", again]]);
    } else if (take.kind === "file") {
      tell("card", "This file could not be used", take.problem, [["Open another", () => $("file").click()]]);
    } else {
      tell("card", "This recording is not finished", take.problem, take.upload ? rescue : [["Try again", again]]);
    }
  }

  /** After a new result of the same take, the frame and the chosen person stay as they were. */
  async #load({ id, revision }) {
    this.#revision = revision;
    const isWanted = () => this.id === id && this.#revision === revision;
    let outline;
    try {
      outline = await getJson(`takes/${id}/outline`);
    } catch (error) {
      if (!isWanted()) return;
      if (!error.status) return void (this.#revision = null); // The next update tries again.
      this.#refusal = error.message;
      return this.update();
    }
    if (!isWanted()) return;
    const before = this.#player && { frame: this.#player.frame, isPlaying: this.#player.isPlaying };
    const chosen = before ? this.display.chosen : longestSeen(outline.people)?.id;
    if (!before) this.display.scene.resetOrbit();
    this.#player?.close();
    this.#outline = outline;
    document.body.classList.add("reviewing");
    this.display.reset({ outline, onChoose: (personId) => this.#choose(personId) });
    this.#player = new Player(id, outline, (result, picture) => {
      this.display.show(result, picture, this.#player.isPlaying);
      this.#timeline.show(result.frame);
    });
    this.#timeline.attach(this.#player, outline);
    $("fading").hidden = outline.has_meshes;
    this.#applyLook();
    this.#choose(chosen);
    this.#player.seek(before?.frame ?? 0);
    this.#timeline.play(before?.isPlaying ?? true);
    this.update();
  }

  #unload() {
    if (this.#player) this.display.reset();
    this.#player?.close();
    this.#player = this.#outline = this.#revision = null;
    document.body.classList.remove("reviewing");
  }

  #choose(personId) {
    const { people } = this.#outline;
    const person = people.find(({ id }) => id === personId) ?? (people.length === 1 ? people[0] : null);
    this.display.chosen = person?.id ?? null;
    listPeople(people, this.display.chosen, ({ height_m }) => `${height_m.toFixed(2)} m`, this.display.onChoose);
    $("people").querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
    this.#timeline.mark(person ? [person] : people);
    $("height").hidden = !person || !this.isEditable;
    $("height").title = `The true height of person ${person?.id}, which corrects sizes and distances`;
    $("height-m").value = person?.height_m.toFixed(2) ?? "";
  }

  #drawAs(pressed) {
    for (const button of pressed.parentNode.children) button.setAttribute("aria-pressed", button === pressed);
    this.#applyLook();
  }

  #applyLook() {
    const isSkeleton = $("as-skeleton").getAttribute("aria-pressed") === "true";
    const drawnOpacity = isSkeleton ? 1 : 0; // An overlay has its meshes in the picture already.
    this.display.look = { isSkeleton, opacity: this.#outline.has_meshes ? drawnOpacity : $("opacity").valueAsNumber };
  }

  #setHeight() {
    const typed = Number($("height-m").value.replace(",", "."));
    if (!Number.isFinite(typed)) return this.#refuse("Give the height in metres, such as 1.75.");
    const height_m = typed >= CENTIMETRES_FROM ? typed / 100 : typed;
    $("height-m").blur();
    this.#solve({ heights_m: { ...this.#take.choices.heights_m, [this.display.chosen]: height_m } });
  }

  #switchPart(part, isWanted) {
    const others = this.#take.choices.parts.filter((other) => other !== part);
    this.#solve({ parts: isWanted ? [...others, part] : others });
  }

  #solve(changes) {
    this.#try(this.library.act(this.id, "solve", { ...this.#take.choices, ...changes }));
  }

  #askToDelete() {
    const { id, name, kind } = this.#take;
    const footage = kind === "file" ? "Your own file is not touched." : "So is the recording.";
    $("confirm-text").textContent = `“${name}” and its motion are deleted for good. ${footage}`;
    $("confirmed").onclick = () => this.#try(this.library.delete(id));
    $("confirm").showModal();
  }

  #try(request) {
    this.#refusal = "";
    request.catch((error) => this.#refuse(reasonOf(error)));
  }

  #refuse(reason) {
    this.#refusal = reason[0].toUpperCase() + reason.slice(1);
    if (this.#take) this.update();
  }
}

function progressWords({ upload, state, progress }) {
  const megabytes = (bytes) => (bytes / 1e6).toFixed(1);
  if (upload) return `${megabytes(upload.sent)} of ${megabytes(upload.size)} MB`;
  if (state === "receiving") return "Its video is still coming.";
  const count = progress?.done ? `Frame ${progress.done}${progress.total ? ` of ${progress.total}` : ""}. ` : "";
  return `${count}You can leave this page and come back.`;
}

function longestSeen(people) {
  const frames = ({ present }) => present.reduce((sum, [first, last]) => sum + last - first + 1, 0);
  return [...people].sort((a, b) => frames(b) - frames(a))[0];
}
