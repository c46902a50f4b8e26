// The dialogs that export the candidate to a config file or to the robot. The first asks for the
// destination and changes nothing. The second shows the differences, and writes the selected ones.

import { ApiError, postJson } from "../shared/api.js";
import { showDialog, showToast } from "../shared/dialogs.js";
import { createElement } from "../shared/dom.js";

let lastConfigPath;

/** The dialog suggests `defaultConfigPath` until another has been entered. */
export function showSaveDialog(candidate, defaultConfigPath) {
  const value = lastConfigPath ?? defaultConfigPath;
  const fields = [["Config file", createElement("input", { value, required: true })]];
  const labels = { title: "Save to a config", destination: "the file", submitLabel: "Save" };
  return exportCandidate("review/save", labels, fields, (path) => {
    lastConfigPath = path;
    return { trial: candidate, path };
  });
}

export function showSendDialog(candidate) {
  const hostAttributes = { value: localStorage.robot, placeholder: "10.TE.AM.11", required: true };
  const passwordAttributes = { type: "password", autocomplete: "current-password" };
  const fields = [
    ["The coprocessor's address", createElement("input", hostAttributes)],
    ["Its password", createElement("input", passwordAttributes)],
  ];
  const labels = { title: "Send to the robot", destination: "the robot", submitLabel: "Send" };
  return exportCandidate("review/send", labels, fields, (host, password) => {
    localStorage.robot = host;
    return { trial: candidate, host, password };
  });
}

/** `buildRequest` receives the values of `fields`. */
async function exportCandidate(path, { title, destination, submitLabel }, fields, buildRequest) {
  let request, differences;
  const text = "Nothing changes until you have seen the differences.";
  const isCompared = await showDialog(
    { title, text, fields, submitLabel: "Compare", cancellable: true },
    async (...values) => {
      request = buildRequest(...values);
      ({ differences } = await postJson(`${path}/differences`, request));
    },
  );
  if (!isCompared) return;
  const { calibration, layout } = request.trial;
  const caveat =
    calibration || layout ? " A calibration or layout that you tried here is not included." : "";
  if (!differences.length) {
    return showToast(`Nothing to change: ${destination} has these settings.${caveat}`);
  }
  differences.sort((a, b) => b.edited - a.edited);
  const checkboxes = differences.map(({ path, edited }) =>
    createElement("input", { type: "checkbox", checked: edited, "aria-label": path.join(".") }),
  );
  const dialog = {
    title,
    text: `Your changes are selected. Every other setting keeps the value that ${destination} has now.${caveat}`,
    content: createDifferenceTable(differences, checkboxes, destination),
    submitLabel,
  };
  await showDialog(dialog, async () => {
    const paths = differences.filter((_, row) => checkboxes[row].checked).map(({ path }) => path);
    if (!paths.length) throw new ApiError({ error: "No setting is selected." });
    showToast((await postJson(path, { ...request, paths })).message);
  });
}

function createDifferenceTable(differences, checkboxes, destination) {
  const createRow = (tag, cells) =>
    createElement(
      "tr",
      {},
      cells.map((cell) => createElement(tag, {}, cell)),
    );
  const rows = differences.map(({ path, current, new: newValue }, row) =>
    createRow("td", [checkboxes[row], path.join("."), current, newValue]),
  );
  return createElement(
    "table",
    {},
    createElement("thead", {}, createRow("th", ["", "Setting", destination, "This page"])),
    createElement("tbody", {}, rows),
  );
}
