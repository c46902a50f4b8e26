// Toasts, modal dialogs and the file chooser.

import { ApiError, onConnectionChange } from "./api.js";
import { createElement } from "./dom.js";

const toast = document.body.appendChild(createElement("div", { id: "toast", role: "status" }));
let toastTimeoutId;

const offlineBanner = createElement("div", { id: "offline-banner", role: "status" });
document.body.append(offlineBanner);
onConnectionChange((isConnected) => {
  offlineBanner.textContent = isConnected ? "" : "Waldo is not responding. This page is out of date.";
});

export function showToast(message, className = "") {
  toast.textContent = message;
  toast.className = className;
  clearTimeout(toastTimeoutId);
  toastTimeoutId = setTimeout(() => toast.replaceChildren(), className === "error" ? 10000 : 4000);
}

// Every unhandled ApiError becomes a toast, so click handlers need no error handling of their own.
addEventListener("unhandledrejection", (event) => {
  if (!(event.reason instanceof ApiError)) return;
  event.preventDefault();
  showToast(event.reason.message, "error");
});

/**
 * Show a modal dialog, and resolve to whether it was confirmed. A field is [label, control].
 * `onSubmit` receives the controls' values. If it throws, the dialog stays open with the error.
 *
 * A request cannot be withdrawn once it is sent, so the dialog cannot be cancelled while `onSubmit`
 * runs. Set `cancellable` if `onSubmit` changes nothing.
 */
export function showDialog(
  { title, text, content, fields = [], submitLabel, cancellable = false },
  onSubmit = () => {},
) {
  const errorElement = createElement("p", { class: "error", role: "alert" });
  const submitButton = createElement("button", { class: "primary" }, submitLabel);
  const cancelButton = createElement(
    "button",
    { type: "button", onclick: () => dialog.close() },
    "Cancel",
  );
  const form = createElement(
    "form",
    { class: "column" },
    createElement("h2", {}, title),
    text && createElement("p", { class: "muted" }, text),
    content,
    fields.map(([label, control]) => createElement("label", {}, label, control)),
    errorElement,
    createElement("div", { class: "row" }, submitButton, cancelButton),
  );
  const dialog = document.body.appendChild(createElement("dialog", { "aria-label": title }, form));
  const setBusy = (isBusy) => {
    submitButton.disabled = isBusy;
    cancelButton.disabled = isBusy && !cancellable;
    dialog.setAttribute("closedby", cancelButton.disabled ? "none" : "closerequest");
    form.ariaBusy = isBusy;
  };
  dialog.oncancel = (event) => cancelButton.disabled && event.preventDefault();
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (submitButton.disabled) return;
    setBusy(true);
    errorElement.textContent = "";
    try {
      await onSubmit(...fields.map(([, control]) => control.value));
      dialog.close("confirmed");
    } catch (error) {
      errorElement.textContent = error.message;
      if (!dialog.open && !cancellable) showToast(error.message, "error");
      setBusy(false);
    }
  };
  form.onkeydown = (event) => {
    if (event.key !== "Enter" || !event.target.matches("select")) return;
    event.preventDefault();
    form.requestSubmit();
  };
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "confirmed");
    };
  });
}

/** Open the browser's file chooser, and call `onSelect` with the selected file. */
export function chooseFile(accept, onSelect) {
  const onchange = () => onSelect(input.files[0]);
  const input = createElement("input", { type: "file", accept, onchange });
  input.click();
}
