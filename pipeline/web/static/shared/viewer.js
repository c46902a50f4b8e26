// An image scaled to fit its container, with an SVG overlay in frame pixel coordinates.

import { clamp, createElement, createSvgElement } from "./dom.js";

const MAX_LABEL_COUNT = 24;
/** The estimated [left, top, right, bottom] of each label. Measuring them would force a layout. */
const labelBoxes = new WeakMap();

const hasOverlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

export class ImageViewer {
  width = 16;
  height = 10;

  constructor(element, altText) {
    this.image = createElement("img", { alt: altText });
    this.overlay = createSvgElement("svg", { preserveAspectRatio: "none", "aria-hidden": "true" });
    this.placeholder = createElement("p");
    this.stage = createElement(
      "div",
      { class: "stage" },
      this.image,
      this.overlay,
      this.placeholder,
    );
    element.classList.add("viewer");
    element.append(this.stage);
  }

  /** Resolve once the image is decoded, so that it is painted together with its overlay. */
  async showImage(url, width, height) {
    if (this.image.getAttribute("src") !== url) {
      this.image.src = url;
      await this.image.decode().catch(() => {});
    }
    this.width = width ?? (this.image.naturalWidth || this.width);
    this.height = height ?? (this.image.naturalHeight || this.height);
    this.stage.style.setProperty("--aspect", this.width / this.height);
    this.overlay.setAttribute("viewBox", `0 0 ${this.width} ${this.height}`);
    this.placeholder.textContent = "";
  }

  /** Replace the image and its overlay with a message. */
  showPlaceholder(message) {
    this.image.removeAttribute("src");
    this.drawShapes();
    this.placeholder.textContent = message;
  }

  /** Replace the overlay. A label that would overlap an earlier one is omitted. */
  drawShapes(...shapes) {
    this.overlay.replaceChildren(...shapes.flat());
    const drawnBoxes = [];
    for (const label of this.overlay.querySelectorAll("text")) {
      const box = labelBoxes.get(label);
      if (!box) continue;
      if (drawnBoxes.some((other) => hasOverlap(box, other))) label.remove();
      else drawnBoxes.push(box);
    }
  }

  get framePxPerScreenPx() {
    return this.width / (this.stage.getBoundingClientRect().width || this.width);
  }

  /** Return a pointer event's [x, y], as fractions of the image size. */
  getPointerPosition({ clientX, clientY }) {
    const { left, top, width, height } = this.stage.getBoundingClientRect();
    return [clamp((clientX - left) / width, 0, 1), clamp((clientY - top) / height, 0, 1)];
  }

  /** Return a text element above (x, y), shifted if necessary to stay inside the image. */
  createLabel(x, y, text) {
    const scale = this.framePxPerScreenPx;
    const width = 7 * scale * String(text).length;
    const left = Math.max(0, Math.min(x, this.width - width));
    const baseline = Math.max(y - 4 * scale, 12 * scale);
    const label = createSvgElement("text", { x: left, y: baseline, "font-size": 11 * scale }, text);
    labelBoxes.set(label, [left, baseline - 11 * scale, left + width, baseline + 3 * scale]);
    return label;
  }

  /** Return the outlines of `targets`, which are ranked best first. `formatLabel` is optional. */
  createTargetShapes(targets, className, formatLabel) {
    return targets.map((target, index) => {
      const corners = target.outline.map(([x, y]) => [x + 0.5, y + 0.5]);
      const [left, top] = [0, 1].map((axis) => Math.min(...corners.map((corner) => corner[axis])));
      return createSvgElement(
        "g",
        { class: className === "target" && index === 0 ? "target best" : className },
        createSvgElement("polygon", { points: corners.join(" ") }),
        formatLabel && index < MAX_LABEL_COUNT && this.createLabel(left, top, formatLabel(target)),
      );
    });
  }

  createCrosshair([xFraction, yFraction], className) {
    const [x, y] = [xFraction * this.width, yFraction * this.height];
    const radius = 8 * this.framePxPerScreenPx;
    return createSvgElement("path", {
      class: className,
      d: `M${x - radius} ${y}h${2 * radius}M${x} ${y - radius}v${2 * radius}`,
    });
  }

  /** Return a pipeline's crosshair, and masks over its cropped and ignored regions. */
  createGuideShapes({ crop, ignore, crosshair }) {
    const { width, height } = this;
    const formatBox = ([left, top, right, bottom]) =>
      `M${left * width} ${top * height}H${right * width}V${bottom * height}H${left * width}z`;
    const maskPaths = [formatBox([0, 0, 1, 1]) + formatBox(crop), ...ignore.map(formatBox)];
    return [
      ...maskPaths.map((d) => createSvgElement("path", { class: "excluded-region", d })),
      this.createCrosshair(crosshair, "crosshair"),
    ];
  }
}

export const formatTargetLabel = ({ label, tag_id, score }) =>
  tag_id == null ? `${label} ${score.toFixed(2)}` : `tag ${tag_id}`;
