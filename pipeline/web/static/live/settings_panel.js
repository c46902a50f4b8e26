// The settings panel. It always shows the pipeline whose results the page shows.

import { bindAction } from "../shared/actions.js";
import { ApiError, getJson, postJson, uploadFile } from "../shared/api.js";
import { submitColorPick } from "../shared/color_picker.js";
import { chooseFile, showDialog, showToast } from "../shared/dialogs.js";
import { createElement, getElement, renderIfChanged, setOptions, setTabs } from "../shared/dom.js";
import { SettingsForm } from "../shared/form.js";
import { createLoginPrompt, loginState } from "../shared/header.js";
import { isMissingModelError, showModelDialog } from "../shared/model_dialog.js";

const CALIBRATION_SUFFIXES = ".json,.yml,.yaml,.xml";
const TABLES = ["pipeline", "camera", "field", "networktables", "recording", "web"];
const CONFLICT_STATUS = 409;
const forms = {};
let selection = {};
let settings;
let latestRequestId = 0;

/** Reload the settings if the camera, the pipeline index or the config revision has changed. */
export function syncSettings(camera, index, revision, isSelected) {
  const isUnchanged =
    selection.camera === camera && selection.index === index && selection.revision === revision;
  selection = { camera, index, revision, isSelected };
  if (!isUnchanged && loginState.allowed) loadSettings();
}

/** Open the Camera section, and focus the field with this dotted key. */
export function focusCameraSetting(key) {
  showSection("Camera");
  const input = getElement("camera-form").querySelector(`[data-key="${key}"]`);
  input?.scrollIntoView({ block: "center" });
  input?.focus();
}

export function applyPickedColor(pick) {
  return submitColorPick(settings.forms.pipeline, pick, async (pick) => {
    const request = { camera: selection.camera, name: settings.pipeline, pick };
    const response = await postJson("pipelines/color", request);
    showToast(response.message);
    return response;
  });
}

async function loadSettings() {
  const requestId = ++latestRequestId;
  const query = { camera: selection.camera, index: selection.index };
  const response = await getJson("settings", query).catch((error) => {
    if (!error.status) selection.revision = undefined; // Retry with the next frame.
    throw error;
  });
  if (requestId !== latestRequestId) return;
  settings = { ...response, camera: query.camera };
  for (const table of TABLES) forms[table].showFields(settings.forms[table], getEntryName(table));
  const options = settings.pipelines.map(({ index, name }) => [index, `${index} · ${name}`]);
  setOptions(getElement("pipelines"), options, settings.index);
  const startupNote = getElement("startup-note");
  startupNote.hidden = settings.starts_with === settings.pipeline || !selection.isSelected;
  startupNote.firstElementChild.textContent = `At power-on it runs ${settings.starts_with}.`;
  const notices = [
    settings.file && settings.save_error && `Not saved: ${settings.save_error}.`,
    settings.file_notice,
    settings.restart.length && `Restart Waldo to change: ${settings.restart.join("; ")}.`,
    !settings.file && "This run has no config file, so changes last until it stops.",
  ].filter(Boolean);
  Object.assign(getElement("restart"), { hidden: !notices.length, textContent: notices.join(" ") });
  for (const fieldset of getElement("settings").querySelectorAll("fieldset")) {
    fieldset.disabled = settings.locked;
  }
  getElement("undo").disabled = !settings.undo;
  getElement("redo").disabled = !settings.redo;
  showSaveState();
}

const hasUnappliedInput = () => Object.values(forms).some((form) => form.hasUnappliedInput);

/** The button is never disabled, because a click on it is what submits a typed value. */
function showSaveState() {
  const isPending = settings.unsaved || hasUnappliedInput();
  const label = isPending || !settings.file || settings.file_notice ? "Save" : "Saved";
  renderIfChanged(getElement("save"), label, () => [label]);
  getElement("save").classList.toggle("primary", isPending);
}

async function saveSettings() {
  const { message } = await postJson("settings/save");
  if (hasUnappliedInput()) throw new ApiError({ error: "A marked value is invalid, and not saved." });
  showToast(settings.file_notice ?? message, settings.file_notice ? "error" : "");
}

/** `action` is "undo" or "redo". If it would replace a manual edit of the file, ask first. */
async function revertChange(action, submitLabel) {
  const sendRequest = async (force) => {
    showToast((await postJson(`settings/${action}`, { force })).message);
    await loadSettings();
  };
  try {
    await sendRequest(false);
  } catch (error) {
    if (error.status !== CONFLICT_STATUS) throw error;
    const dialog = { title: "Replace the edited file?", text: error.message, submitLabel };
    await showDialog(dialog, () => sendRequest(true));
  }
}

/** Return the name of the selected [[pipeline]] or [[camera]] entry, or "" for another table. */
const getEntryName = (table) =>
  ({ pipeline: settings.pipeline, camera: settings.camera })[table] ?? "";

async function applyTexts(table, texts) {
  const name = getEntryName(table);
  await requestWithModel(
    texts.detector,
    () => postJson("settings", { table, name, texts }),
    (model) => postJson("pipelines/model", { name, ...model }),
  );
  await loadSettings();
}

/** Call `sendRequest()`. If `detector` needs a model, prompt for one and call `sendWithModel`. */
async function requestWithModel(detector, sendRequest, sendWithModel) {
  try {
    await sendRequest();
  } catch (error) {
    if (!(detector && isMissingModelError(error))) throw error;
    await showModelDialog(detector, "trial/model", settings.models, sendWithModel);
  }
}

function showSection(name) {
  setTabs(getElement("sections"), ["Pipeline", "Camera", "Field", "System"], name, showSection);
  for (const element of document.querySelectorAll("[data-section]")) {
    element.hidden = element.dataset.section !== name;
  }
}

function addPipeline() {
  const detectorSelect = createElement("select");
  setOptions(
    detectorSelect,
    settings.detectors.map((name) => [name, name]),
  );
  const options = {
    title: "Add a pipeline",
    fields: [
      ["Name", createElement("input", { required: true, maxlength: 64 })],
      ["Detector", detectorSelect],
    ],
    submitLabel: "Add",
  };
  const addValues = (values) => postJson("pipelines/add", { camera: selection.camera, values });
  return showDialog(options, (name, detector) =>
    requestWithModel(
      detector,
      () => addValues({ name, detector }),
      (model) => addValues({ name, detector: model.detector, model: model.path }),
    ),
  );
}

async function uploadAsset(path, file) {
  showToast(`Loading ${file.name}…`);
  const query = { name: file.name, camera: selection.camera, pipeline: settings.pipeline };
  showToast((await uploadFile(path, file, query)).message);
}

function restoreBackup(file) {
  const text = `${file.name} replaces every setting, and is saved immediately. Undo restores the previous settings.`;
  return showDialog({ title: "Restore this backup?", text, submitLabel: "Restore" }, async () => {
    showToast((await uploadFile("backup", file)).message);
  });
}

const CLICK_HANDLERS = {
  add: addPipeline,
  copy: () => postJson("pipelines/copy", { camera: selection.camera, name: settings.pipeline }),
  remove: () => postJson("pipelines/remove", { name: settings.pipeline }),
  "set-startup-pipeline": () => applyTexts("camera", { pipeline: settings.pipeline }),
  "upload-model": () => chooseFile(".onnx,.json", (file) => uploadAsset("model", file)),
  "upload-calibration": () =>
    chooseFile(CALIBRATION_SUFFIXES, (file) => uploadAsset("calibration", file)),
  "upload-layout": () => chooseFile(".json", (file) => uploadAsset("layout", file)),
  restore: () => chooseFile(".zip", restoreBackup),
  // The first request renews an expired login, which a download cannot do.
  backup: () => loadSettings().then(() => createElement("a", { href: "/api/backup", download: "" }).click()),
  undo: () => revertChange("undo", "Undo"),
  redo: () => revertChange("redo", "Redo"),
  save: saveSettings,
};

if (loginState.allowed) {
  for (const table of TABLES) {
    forms[table] = new SettingsForm(
      getElement(`${table}-form`),
      getElement("help"),
      (texts) => applyTexts(table, texts),
      showSaveState,
    );
  }
  for (const [id, handler] of Object.entries(CLICK_HANDLERS)) bindAction(getElement(id), handler);
  getElement("pipelines").onchange = ({ target }) => {
    const request = { camera: selection.camera, index: Number(target.value) };
    target.value = settings.index; // It changes once the camera runs the new pipeline.
    return postJson("pipelines/select", request);
  };
  showSection("Pipeline");
} else {
  getElement("settings").replaceChildren(createLoginPrompt());
}
