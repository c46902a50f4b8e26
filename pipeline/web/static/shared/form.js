// A form for one settings table. Edits are submitted immediately, and errors are shown inline.

import { createElement, renderIfChanged } from "./dom.js";

const PLACEHOLDERS = { rows: "row; row; …", tables: "names, with commas" };
const forms = [];

/** Resolve once every form has submitted the values that were entered. */
export const waitForFormEdits = () => Promise.all(forms.map((form) => form.submission));

export class SettingsForm {
  #controls = new Map();
  /** Unapplied edits. They are resubmitted with the next edit, which may depend on them. */
  #pendingTexts = {};
  #lastEditedKey;
  #idPrefix = `form${forms.push(this)}`;
  /** While edits are being submitted, a promise that resolves afterwards. */
  submission;

  /**
   * `applyTexts(texts)` applies edits or throws. `helpElement` shows a field's description.
   * `onInputChange()` is called when `hasUnappliedInput` may have changed.
   */
  constructor(element, helpElement, applyTexts, onInputChange = () => {}) {
    Object.assign(this, { element, helpElement, applyTexts, onInputChange });
  }

  /** Whether a field shows a value that is being typed, is being submitted, or was rejected. */
  get hasUnappliedInput() {
    const isTyping = this.element.querySelector("[data-typing]") !== null;
    return isTyping || Object.keys(this.#pendingTexts).length > 0;
  }

  /** Render `fields`. Pending edits are discarded when `formId` changes. */
  showFields(fields, formId) {
    if (formId !== this.formId) this.#pendingTexts = {};
    this.formId = formId;
    this.fields = fields;
    renderIfChanged(
      this.element,
      [formId, fields.map(({ key, group, help, choices }) => [key, group, help, choices])],
      () => this.#createFieldsets(),
    );
    this.#updateValues();
  }

  #createFieldsets() {
    this.#controls.clear();
    const groups = [...new Set(this.fields.map((field) => field.group))];
    return groups.map((group) => {
      const rows = this.fields
        .filter((field) => field.group === group)
        .map((field) => this.#createRow(field));
      return createElement("fieldset", {}, group ? createElement("legend", {}, group) : null, rows);
    });
  }

  #createRow(field) {
    const id = `${this.#idPrefix}-${field.key}`;
    const errorId = `${id}-error`;
    const input = createControl(field, { id, "data-key": field.key, "aria-describedby": errorId });
    const errorElement = createElement("p", { id: errorId, class: "error", role: "alert" });
    const sliderAttributes = { type: "range", tabindex: -1, "aria-hidden": "true" };
    const slider = field.slider && createElement("input", { ...sliderAttributes, ...field.slider });
    const readText = () => (field.kind === "switch" ? String(input.checked) : input.value);
    // An input that is removed while it has the focus fires `change`, meant for the previous form.
    const { formId } = this;
    const submitInput = () => formId === this.formId && this.#handleEdit(field.key, readText());
    // Retyping the displayed value fires no `change`, but it is still an edit.
    const submitTypedInput = () => input.hasAttribute("data-typing") && submitInput();
    input.onchange = submitInput;
    input.onblur = submitTypedInput;
    input.addEventListener("keyup", ({ key }) => key === "Enter" && submitTypedInput());
    input.oninput = () => {
      input.setAttribute("data-typing", "");
      this.onInputChange();
    };
    input.onkeydown = (event) => this.#handleKey(event, field, input, slider);
    if (slider) slider.oninput = () => this.#handleEdit(field.key, (input.value = slider.value));
    this.#controls.set(field.key, { input, slider, errorElement });
    const showHelp = () => (this.helpElement.textContent = field.help);
    return createElement(
      "div",
      { class: "field", onfocusin: showHelp, onpointerenter: showHelp },
      createElement("label", { for: id }, field.label),
      createElement("div", { class: "row" }, slider, input),
      field.kind === "text" &&
        createElement("datalist", { id: `${id}-list` }, createOptions(field)),
      errorElement,
    );
  }

  #handleKey(event, field, input, slider) {
    if (event.key === "Escape") {
      delete this.#pendingTexts[field.key];
      input.removeAttribute("data-typing");
      this.#updateValues();
    } else if (slider && ["ArrowUp", "ArrowDown"].includes(event.key)) {
      event.preventDefault();
      slider.stepUp(event.key === "ArrowUp" ? 1 : -1);
      slider.oninput();
    }
  }

  #updateValues() {
    for (const { key, kind, text, default: defaultText } of this.fields) {
      if (key in this.#pendingTexts) continue;
      const { input, slider, errorElement } = this.#controls.get(key);
      errorElement.textContent = "";
      input.removeAttribute("aria-invalid");
      if (kind === "switch") input.checked = (text || defaultText) === "true";
      else if (kind === "choice") input.value = text || defaultText;
      else if (!input.hasAttribute("data-typing")) input.value = text;
      if (slider && !slider.matches(":active")) slider.value = text || defaultText;
    }
    this.onInputChange();
  }

  #handleEdit(key, text) {
    this.#controls.get(key)?.input.removeAttribute("data-typing");
    this.#pendingTexts[key] = text;
    this.#lastEditedKey = key;
    this.submission ??= this.#submitPendingTexts().finally(() => {
      this.submission = undefined;
      this.#updateValues();
    });
    this.onInputChange();
  }

  async #submitPendingTexts() {
    while (this.#lastEditedKey) {
      const editedKey = this.#lastEditedKey;
      this.#lastEditedKey = null;
      if (!(editedKey in this.#pendingTexts)) continue;
      const hasOtherEdits = Object.keys(this.#pendingTexts).length > 1;
      // If the batch fails, submit the latest edit alone, so an invalid field blocks no other.
      if (!(hasOtherEdits && (await this.#submitTexts({ ...this.#pendingTexts })))) {
        await this.#submitTexts({ [editedKey]: this.#pendingTexts[editedKey] }, editedKey);
      }
    }
  }

  /** Resolve to whether `texts` were applied. An error is shown at the field `errorFieldKey`. */
  async #submitTexts(texts, errorFieldKey) {
    try {
      await this.applyTexts(texts);
    } catch (error) {
      const { input, errorElement } = this.#controls.get(errorFieldKey) ?? {};
      input?.setAttribute("aria-invalid", "true");
      if (errorElement) errorElement.textContent = formatFieldError(errorFieldKey, error);
      errorElement?.scrollIntoView({ block: "nearest" });
      return false;
    }
    for (const key in texts) {
      if (this.#pendingTexts[key] === texts[key]) delete this.#pendingTexts[key];
    }
    return true;
  }
}

/** Format an ApiError without its table prefix, and without its key if that equals `fieldKey`. */
function formatFieldError(fieldKey, { key, reason, message }) {
  if (reason === undefined) return message;
  const relativeKey = key.replace(/^(\w+\[.*\]|networktables|field|recording|web)\.?/, "");
  return relativeKey && relativeKey !== fieldKey ? `${relativeKey}: ${reason}` : reason;
}

const createOptions = ({ choices }) => choices.map((choice) => createElement("option", {}, choice));

function createControl(field, attributes) {
  if (field.kind === "switch") return createElement("input", { type: "checkbox", ...attributes });
  if (field.kind === "choice") return createElement("select", attributes, createOptions(field));
  return createElement("input", {
    type: "text",
    placeholder: field.default || (PLACEHOLDERS[field.kind] ?? "not set"),
    list: field.choices.length > 0 && `${attributes.id}-list`,
    autocomplete: "off",
    spellcheck: "false",
    ...attributes,
  });
}
