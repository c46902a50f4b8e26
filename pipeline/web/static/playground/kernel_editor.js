// The inputs for a 3x3 kernel's weights, and the preset buttons.

import { createElement, getElement, setTabs } from "../shared/dom.js";

const MAX_WEIGHT_MAGNITUDE = 1e6;

export class KernelEditor {
  /** The last valid kernel, as three rows of three weights. */
  kernel;
  name;

  constructor(presets, onChange) {
    Object.assign(this, { presets, onChange });
    this.inputs = Array.from({ length: 9 }, (_, index) =>
      createElement("input", {
        "aria-label": `Weight in row ${Math.floor(index / 3) + 1}, column ${(index % 3) + 1}`,
        autocomplete: "off",
        oninput: () => this.#readInputs(),
        onfocus: ({ target }) => target.select(),
      }),
    );
    getElement("weights").append(...this.inputs);
    this.#loadPreset(presets[0].name);
  }

  #loadPreset(name) {
    const { weights } = this.presets.find((preset) => preset.name === name);
    for (const [index, weight] of weights.flat().entries()) {
      this.inputs[index].value = Number(weight.toPrecision(3));
    }
    this.#readInputs(name);
  }

  #readInputs(presetName) {
    const weights = this.inputs.map((input) => parseWeight(input.value));
    const isValid = weights.map((weight) => Math.abs(weight) <= MAX_WEIGHT_MAGNITUDE);
    this.inputs.forEach((input, index) => input.setAttribute("aria-invalid", !isValid[index]));
    getElement("weights-error").textContent = isValid.includes(false)
      ? "Type a number, such as -2, 0.5 or 1/9."
      : "";
    setTabs(
      getElement("presets"),
      this.presets.map(({ name }) => name),
      presetName,
      (name) => this.#loadPreset(name),
    );
    if (isValid.includes(false)) return;
    this.kernel = [0, 3, 6].map((start) => weights.slice(start, start + 3));
    this.name = presetName ?? "kernel";
    this.onChange();
  }
}

/** Parse a number or fraction. A decimal comma and a Unicode minus are accepted; "" is 0. */
function parseWeight(text) {
  const normalized = text.replaceAll("−", "-").replaceAll(",", ".");
  const [numerator, denominator = "1", ...extraParts] = normalized.split("/");
  return extraParts.length ? NaN : Number(numerator) / Number(denominator);
}
