// The dialog that supplies the model of a detector which cannot run without one.

import { ApiError, uploadFile } from "./api.js";
import { showDialog } from "./dialogs.js";
import { createElement } from "./dom.js";

/** Whether an edit was rejected because its detector needs a model. */
export const isMissingModelError = ({ key, reason }) =>
  /(^|\.)model$/.test(key) && reason === "is required";

/**
 * Let the user upload a model to `uploadPath`, or choose one of `storedPaths`.
 * `onSelect` receives `{ detector, path }`.
 */
export function showModelDialog(detector, uploadPath, storedPaths, onSelect) {
  const fileInput = createElement("input", { type: "file", accept: ".onnx,.json" });
  const fields = [["Model file", fileInput]];
  if (storedPaths.length) {
    const options = storedPaths.map((path) => createElement("option", {}, path));
    fields.push(["Or a model that is already uploaded", createElement("select", {}, options)]);
  }
  const text = `The ${detector} detector needs a trained model, such as one from “waldo train”.`;
  const dialog = { title: "Choose a model", text, fields, submitLabel: "Use" };
  return showDialog(dialog, async (_, path) => {
    const [file] = fileInput.files;
    if (!file && !path) throw new ApiError({ error: "Choose a file." });
    const model = file && (await uploadFile(uploadPath, file, { name: file.name }));
    await onSelect(model ?? { detector, path });
  });
}
