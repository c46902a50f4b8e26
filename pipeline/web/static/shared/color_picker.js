// Samples a colour from an ImageViewer, with the pointer or with the arrow keys and Enter.

import { showDialog } from "./dialogs.js";
import { clamp, createElement, getArrowDirection } from "./dom.js";

const PATCH_SIZE_PX = 5;

/**
 * Call `sendPick` with `pick` and a class index, for which it prompts if `fields` has several
 * classes. The response may ask for a confirmation, or suggest the blob detector.
 */
export async function submitColorPick(fields, pick, sendPick) {
  const classNames = fields.find(({ kind }) => kind === "tables")?.text.split(", ") ?? [];
  const confirmedPick = { ...pick, confirmed: true };
  if (classNames.length > 1) {
    const select = createElement(
      "select",
      {},
      classNames.map((name, index) => createElement("option", { value: index }, name)),
    );
    await showDialog(
      { title: "Use this colour", fields: [["For the class", select]], submitLabel: "Use" },
      (classIndex) => sendPick({ ...confirmedPick, class_index: classIndex }),
    );
    return;
  }
  const response = await sendPick(pick);
  if (response.needs_confirmation) {
    const dialog = { title: "Use this colour?", text: response.message, submitLabel: "Use" };
    await showDialog(dialog, () => sendPick(confirmedPick));
  } else if (response.suggests_blob) {
    const text =
      "You clicked a ball, but the best target is another shape of its colour. The blob detector finds only the round ones.";
    await showDialog({ title: "Detect only balls?", text, submitLabel: "Use blob" }, () =>
      sendPick({ ...confirmedPick, use_blob: true }),
    );
  }
}

export class ColorPicker {
  /** [x, y], as fractions of the image size. */
  #cursor = [0.5, 0.5];
  #enabled = false;

  /** `onPick` receives the cursor's `position`, and the displayed RGB `pixels` around it. */
  constructor(viewer, onPick, redraw = () => {}) {
    this.viewer = viewer;
    const { stage } = viewer;
    const pickColor = () =>
      this.#enabled &&
      viewer.image.naturalWidth &&
      onPick({ pixels: this.#readPatch(), position: this.#cursor });
    stage.onmousedown = (event) => {
      // With the focus, the image would take the arrow keys from the page's shortcuts.
      event.preventDefault();
      document.activeElement.blur();
    };
    stage.onclick = (event) => {
      if (event.detail > 1) return;
      this.#cursor = viewer.getPointerPosition(event);
      return pickColor();
    };
    stage.onfocus = stage.onblur = redraw;
    stage.onkeydown = (event) => {
      const direction = getArrowDirection(event);
      if (!direction && event.key !== "Enter") return;
      event.preventDefault();
      if (!direction) return pickColor();
      const step = event.shiftKey ? 0.05 : 0.01;
      this.#cursor = this.#cursor.map((value, axis) => clamp(value + direction[axis] * step, 0, 1));
      redraw();
    };
  }

  set enabled(enabled) {
    const { stage } = this.viewer;
    this.#enabled = enabled;
    stage.classList.toggle("picking", enabled);
    if (enabled) stage.tabIndex = 0;
    else stage.removeAttribute("tabindex");
  }

  /** Return the cursor's crosshair while the image has keyboard focus, and otherwise no shapes. */
  createCursorShapes() {
    return this.viewer.stage.matches(":focus-visible")
      ? [this.viewer.createCrosshair(this.#cursor, "cursor")]
      : [];
  }

  #readPatch() {
    const { image } = this.viewer;
    const [left, top] = [image.naturalWidth, image.naturalHeight].map((size, axis) =>
      clamp(Math.round(this.#cursor[axis] * size - PATCH_SIZE_PX / 2), 0, size - PATCH_SIZE_PX),
    );
    const context = new OffscreenCanvas(PATCH_SIZE_PX, PATCH_SIZE_PX).getContext("2d");
    context.drawImage(image, -left, -top);
    const { data } = context.getImageData(0, 0, PATCH_SIZE_PX, PATCH_SIZE_PX);
    const readRgb = (_, index) => [...data.slice(4 * index, 4 * index + 3)];
    return Array.from({ length: PATCH_SIZE_PX ** 2 }, readRgb);
  }
}
