// The labelling page. Every edit is saved immediately, through an `EditQueue`.

import { getJson, onConnectionChange, postJson } from "../shared/api.js";
import { showDialog, showToast } from "../shared/dialogs.js";
import {
  addShortcutHandler,
  createElement,
  formatCount,
  getElement,
  renderIfChanged,
} from "../shared/dom.js";
import { ImageViewer } from "../shared/viewer.js";
import { BoxEditor, getClassColor, parseBox, serializeBox } from "./box_editor.js";
import { EditQueue } from "./edit_queue.js";
import { initializeTrainingPanel } from "./trainer.js";

const STATE_CHIPS = {
  proposed: { className: "chip warning", textContent: "Proposed" },
  edited: { className: "chip warning", textContent: "Edited, not yet accepted" },
  confirmed: { className: "chip success", textContent: "Confirmed" },
  discarded: { className: "chip", textContent: "Left out" },
};
const SAVE_CHIPS = {
  saving: { className: "chip warning", textContent: "Saving" },
  saved: { className: "chip success", textContent: "Saved" },
  failed: { className: "chip error", textContent: "Not saved" },
  offline: { className: "chip error", textContent: "Offline" },
};
const CLASS_SHORTCUT_COUNT = 9;

const viewer = new ImageViewer(getElement("viewer"), "The frame to label");
const editor = new BoxEditor(viewer, [], (boxes) =>
  editFrame(isPending(currentFrame) ? "edited" : currentFrame.state, boxes),
);
const edits = new EditQueue(renderSaveStatus, handleFailedEdit);
const isPending = ({ state }) => state === "proposed" || state === "edited";
/** Each frame is {name, state, saved}. `state` includes queued edits; see `EditQueue` for `saved`. */
let frames = [];
let currentFrame;
let openCount = 0;
let isOffline = false;
/** The current frame's image or labels cannot be read. It can still be left out. */
let isUnreadable = false;

/** Fetch the frames and classes, which review and other tabs also change. */
async function refreshDataset() {
  await edits.waitUntilIdle();
  const { editCount } = edits;
  const dataset = await getJson("labels");
  if (edits.editCount !== editCount) return refreshDataset();
  const knownFrames = new Map(frames.map((frame) => [frame.name, frame]));
  frames = dataset.frames.map((entry) => Object.assign(knownFrames.get(entry.name) ?? {}, entry));
  editor.classes = dataset.classes;
  getElement("dataset-root").textContent = dataset.root;
  getElement("frames").replaceChildren(...frames.map(createFrameButton));
  renderClassList();
  renderFrameList();
}

async function openFrame(frame) {
  if (!frame) return;
  const requestId = ++openCount;
  currentFrame = frame;
  editor.enabled = isUnreadable = false;
  getElement("viewer").setAttribute("aria-busy", true);
  renderFrameList();
  getElement("frames").children[frames.indexOf(frame)]?.scrollIntoView({ block: "nearest" });
  await edits.waitUntilIdle();
  if (requestId !== openCount) return;
  try {
    const { picture, boxes, ...saved } = await getJson("labels/frame", { name: frame.name });
    if (requestId === openCount) await viewer.showImage(picture);
    if (requestId !== openCount) return;
    Object.assign(frame, { state: saved.state, saved });
    renderFrame(boxes.map(parseBox), { isSameFrame: false });
    getElement("viewer").setAttribute("aria-busy", false);
  } catch (error) {
    if (requestId !== openCount) return;
    isUnreadable = Boolean(error.status);
    viewer.showPlaceholder(error.message);
    renderFrameList();
  }
}

function renderFrame(boxes, { isSameFrame }) {
  editor.showBoxes(boxes, { isProposed: currentFrame.state === "proposed", isSameFrame });
  getElement("box-count").textContent = formatCount(boxes.length, "label");
  renderFrameList();
}

/** Set the current frame's state and, if given, its boxes. Return whether the edit was applied. */
function editFrame(state, boxes) {
  if (!editor.enabled && !(isUnreadable && state === "discarded")) return false;
  edits.submitEdit(currentFrame, state, boxes?.map(serializeBox));
  if (editor.enabled) renderFrame(boxes ?? editor.boxes, { isSameFrame: true });
  return true;
}

function renderSaveStatus() {
  const offlineStatus = edits.status === "saved" ? "offline" : "failed";
  const status = isOffline ? offlineStatus : edits.status;
  Object.assign(getElement("save-status"), SAVE_CHIPS[status]);
  renderFrameList();
}

/** Return to the frame, as it is on disk. */
function handleFailedEdit(frame, error) {
  showToast(`${frame.name} is not saved: ${error.message}`, "error");
  openFrame(frame);
}

/** Apply an edit, and open the next pending frame. */
function finishFrame(state, boxes) {
  if (!editFrame(state, boxes)) return;
  const index = frames.indexOf(currentFrame);
  const nextPending = [...frames.slice(index), ...frames.slice(0, index)].find(isPending);
  openFrame(nextPending ?? frames[index + 1]);
}

/** Queued edits are shown in advance, unless Waldo has stopped responding. */
const getDisplayedState = ({ state, saved }) =>
  isOffline && edits.status === "saving" ? (saved?.state ?? state) : state;

function renderFrameList() {
  for (const [index, button] of [...getElement("frames").children].entries()) {
    const isCurrent = frames[index] === currentFrame;
    const state = getDisplayedState(frames[index]);
    // Writing an attribute restyles the button, even if the value is the same.
    if (button.dataset.state === state && button.ariaPressed === String(isCurrent)) continue;
    button.dataset.state = state;
    button.setAttribute("aria-pressed", isCurrent);
    button.tabIndex = isCurrent ? 0 : -1;
  }
  const confirmedCount = frames.map(getDisplayedState).filter((s) => s === "confirmed").length;
  const totalCount = frames.filter((frame) => getDisplayedState(frame) !== "discarded").length;
  getElement("confirmed-count").textContent = `${confirmedCount} of ${totalCount}`;
  Object.assign(getElement("confirmed-progress"), { max: totalCount || 1, value: confirmedCount });
  getElement("undo").disabled = !edits.undoStack.length;
  getElement("redo").disabled = !edits.redoStack.length;
  if (!currentFrame) return;
  Object.assign(getElement("state"), STATE_CHIPS[getDisplayedState(currentFrame)]);
}

function createFrameButton(frame) {
  const [, split, relativePath] = frame.name.match(/^(?:([^/]+)\/)?(.*)$/s);
  return createElement(
    "button",
    { title: frame.name, onclick: () => openFrame(frame) },
    createElement("span", { class: "name" }, createElement("bdi", {}, relativePath)),
    split && createElement("span", { class: "muted" }, split),
  );
}

function selectClass(classId) {
  if (classId >= editor.classes.length) return;
  editor.setClassId(classId);
  renderClassList();
}

async function addClass() {
  const input = createElement("input", { required: true, maxlength: 64 });
  const options = { title: "Add a class", fields: [["Name", input]], submitLabel: "Add" };
  if (!(await showDialog(options, (name) => postJson("labels/classes", { name })))) return;
  await refreshDataset();
  selectClass(editor.classes.length - 1);
}

function renderClassList() {
  const { classes, classId: selectedId } = editor;
  const createClassButton = (className, classId) => {
    const swatch = createElement("i");
    swatch.style.color = getClassColor(classId, className);
    const attributes = {
      "aria-pressed": String(classId === selectedId),
      "data-key": classId,
      onclick: () => selectClass(classId),
    };
    return createElement(
      "button",
      attributes,
      swatch,
      createElement("span", { class: "truncate grow" }, className),
      classId < CLASS_SHORTCUT_COUNT && createElement("kbd", {}, classId + 1),
    );
  };
  renderIfChanged(getElement("classes"), [classes, selectedId], () =>
    classes.map(createClassButton),
  );
}

const openPreviousFrame = () => openFrame(frames[frames.indexOf(currentFrame) - 1]);
const openNextFrame = () => openFrame(frames[frames.indexOf(currentFrame) + 1]);
const BUTTON_ACTIONS = {
  accept: () => finishFrame("confirmed"),
  empty: () => finishFrame("confirmed", []),
  discard: () => finishFrame("discarded"),
  undo: () => openFrame(edits.undoEdit()),
  redo: () => openFrame(edits.redoEdit()),
};
const KEY_ACTIONS = {
  enter: BUTTON_ACTIONS.accept,
  e: BUTTON_ACTIONS.empty,
  x: BUTTON_ACTIONS.discard,
  z: (event) => BUTTON_ACTIONS[event.shiftKey ? "redo" : "undo"](),
  a: openPreviousFrame,
  arrowleft: openPreviousFrame,
  d: openNextFrame,
  arrowright: openNextFrame,
};
for (let classId = 0; classId < CLASS_SHORTCUT_COUNT; classId++)
  KEY_ACTIONS[classId + 1] = () => selectClass(classId);

addShortcutHandler((event) => {
  const key = event.key.toLowerCase();
  const isBrowserShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  if (!currentFrame || isBrowserShortcut) return false;
  if (editor.handleKey(event)) return true;
  // A held key must not confirm or discard frames that nobody has looked at.
  if (!(event.repeat && ["enter", "e", "x"].includes(key))) KEY_ACTIONS[key]?.(event);
  return key in KEY_ACTIONS;
});
for (const [id, action] of Object.entries(BUTTON_ACTIONS)) {
  const isRepeatable = id === "undo" || id === "redo";
  getElement(id).onclick = (event) => currentFrame && (isRepeatable || event.detail < 2) && action();
}
getElement("add-class").onclick = addClass;
addEventListener("beforeunload", (event) => edits.status === "saving" && event.preventDefault());
document.addEventListener("visibilitychange", () => document.hidden || refreshDataset());
onConnectionChange(async (isConnected) => {
  isOffline = !isConnected;
  renderSaveStatus();
  if (!isConnected) return;
  await refreshDataset();
  if (!editor.enabled) openFrame(currentFrame);
});

await refreshDataset().catch((error) => {
  viewer.showPlaceholder(error.message);
  throw error;
});
initializeTrainingPanel(
  () => edits.waitUntilIdle(),
  async () => {
    await refreshDataset();
    openFrame(frames.find(({ state }) => state === "proposed") ?? currentFrame);
  },
);
if (frames.length) openFrame(frames.find(isPending) ?? frames[0]);
else viewer.showPlaceholder("This data set has no frames yet.");
