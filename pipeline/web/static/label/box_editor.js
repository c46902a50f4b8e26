// Drawing and editing one frame's boxes. A box is {classId, x, y, width, height}, where x and y are
// its centre, and all coordinates are normalized to 0..1.

import { clamp, createSvgElement, getArrowDirection } from "../shared/dom.js";

const CLASS_COLORS = [
  "#3cff6e",
  "#ff7ad9",
  "#46c8ff",
  "#ffc14d",
  "#b79bff",
  "#ff7a75",
  "#5ff0d8",
  "#e8ecf3",
];
const ALLIANCE_COLORS = { red: "#ff7a75", blue: "#46c8ff" };
const TOP_LEFT = [0, 0];
const BOTTOM_RIGHT = [1, 1];
const CORNERS = [TOP_LEFT, [1, 0], [0, 1], BOTTOM_RIGHT];
const NO_SELECTION = -1;
const NEW_BOX_WIDTH = 0.08;
const MIN_DRAG_PX = 4;
const MIN_BOX_SIZE_PX = 2;
const MAX_ZOOM = 12;

/** A class whose name has the word "red" or "blue" gets that alliance's colour. */
export const getClassColor = (classId, className) =>
  ALLIANCE_COLORS[className?.toLowerCase().match(/(?<![a-z])(red|blue)(?![a-z])/)?.[0]] ??
  CLASS_COLORS[classId % CLASS_COLORS.length];

/** Convert from and to the rows of the HTTP API. */
export const parseBox = ([classId, x, y, width, height]) => ({ classId, x, y, width, height });
export const serializeBox = ({ classId, x, y, width, height }) => [classId, x, y, width, height];

const makeBoxFromCorners = (classId, [x0, y0], [x1, y1]) => ({
  classId,
  x: (x0 + x1) / 2,
  y: (y0 + y1) / 2,
  width: Math.abs(x1 - x0),
  height: Math.abs(y1 - y0),
});
const getCornerPosition = ({ x, y, width, height }, [cornerX, cornerY]) => [
  x + (cornerX - 0.5) * width,
  y + (cornerY - 0.5) * height,
];
const translateBox = (box, deltaX, deltaY) => ({
  ...box,
  x: clamp(box.x + deltaX, box.width / 2, 1 - box.width / 2),
  y: clamp(box.y + deltaY, box.height / 2, 1 - box.height / 2),
});

export class BoxEditor {
  boxes = [];
  selectedIndex = NO_SELECTION;
  /** The class of the next new box. */
  classId = 0;
  /** The selected box was just created, so a class key is meant for the next box. */
  #isSelectionNew = false;
  #zoom = { scale: 1, left: 0, top: 0 };

  /** `onChange(boxes)` is called after each completed edit. */
  constructor(viewer, classes, onChange) {
    Object.assign(this, { viewer, classes, onChange });
    viewer.stage.tabIndex = 0;
    viewer.stage.onpointerdown = (event) =>
      event.button === 0 && this.enabled && this.#startDrag(event);
    viewer.stage.parentElement.onwheel = (event) => this.#handleWheel(event);
    new ResizeObserver(() => this.#drawBoxes()).observe(viewer.stage);
  }

  showBoxes(boxes, { isProposed, isSameFrame }) {
    Object.assign(this, { boxes, isProposed, enabled: true });
    if (!isSameFrame || this.selectedIndex >= boxes.length) this.selectedIndex = NO_SELECTION;
    if (!isSameFrame) this.#setZoom(1, 0, 0);
    this.#drawBoxes();
  }

  setClassId(classId) {
    this.classId = classId;
    const box = this.boxes[this.selectedIndex];
    if (this.#isSelectionNew) {
      this.selectedIndex = NO_SELECTION;
      this.#drawBoxes();
    } else if (box && this.enabled && box.classId !== classId) this.#commitBox({ ...box, classId });
  }

  /** Return whether the editor handled the key. */
  handleKey(event) {
    if (!this.enabled) return false;
    const direction = getArrowDirection(event);
    const key = event.key.toLowerCase();
    const box = this.boxes[this.selectedIndex];
    if (key === "n") {
      this.selectedIndex = this.boxes.length;
      this.#isSelectionNew = true;
      const height = (NEW_BOX_WIDTH * this.viewer.width) / this.viewer.height;
      this.#commitBox({ classId: this.classId, x: 0.5, y: 0.5, width: NEW_BOX_WIDTH, height });
    } else if (key === "b" || key === "escape") {
      const { length } = this.boxes;
      this.#isSelectionNew = false;
      this.selectedIndex = key === "b" && length ? (this.selectedIndex + 1) % length : NO_SELECTION;
      this.#drawBoxes();
    } else if (box && (key === "delete" || key === "backspace")) {
      this.selectedIndex = NO_SELECTION;
      this.onChange(this.boxes.filter((other) => other !== box));
    } else if (box && direction) {
      this.#nudgeBox(box, direction, event);
    } else return false;
    return true;
  }

  #drawBoxes(boxes = this.boxes) {
    // Smaller boxes are drawn on top, so that each can be clicked. The selected box is topmost.
    const getDepth = (index) =>
      index === this.selectedIndex ? 0 : boxes[index].width * boxes[index].height;
    const indices = [...boxes.keys()].sort((a, b) => getDepth(b) - getDepth(a));
    // The viewer omits a label that overlaps an earlier one, so the selected box's is first.
    const labelIndices = this.classes.length > 1 ? [...indices].reverse() : [];
    this.viewer.drawShapes([
      ...indices.map((index) => this.#createBoxShape(boxes[index], index)),
      ...labelIndices.map((index) => this.#createLabel(boxes[index])),
    ]);
  }

  #createLabel(box) {
    const { viewer } = this;
    const [left, top] = getCornerPosition(box, TOP_LEFT);
    const className = this.classes[box.classId];
    return createSvgElement(
      "g",
      { color: getClassColor(box.classId, className) },
      viewer.createLabel(left * viewer.width, top * viewer.height, className),
    );
  }

  #createBoxShape(box, index) {
    const { width, height, framePxPerScreenPx } = this.viewer;
    const [left, top] = getCornerPosition(box, TOP_LEFT);
    const className = this.classes[box.classId];
    const isSelected = index === this.selectedIndex;
    const createHandle = (corner, cornerIndex) => {
      const [x, y] = getCornerPosition(box, corner);
      return createSvgElement("circle", {
        class: "handle",
        cx: x * width,
        cy: y * height,
        r: 3.5 * framePxPerScreenPx,
        "data-corner-index": cornerIndex,
      });
    };
    return createSvgElement(
      "g",
      {
        class: isSelected ? "selected" : this.isProposed && "proposed",
        color: getClassColor(box.classId, className),
        "data-box-index": index,
      },
      createSvgElement("rect", {
        class: "box",
        x: left * width,
        y: top * height,
        width: box.width * width,
        height: box.height * height,
      }),
      isSelected && CORNERS.map(createHandle),
    );
  }

  /** Return a copy of the boxes with `box` at `selectedIndex`, which may be one past the end. */
  #replaceSelectedBox(box) {
    return Object.assign([...this.boxes], { [this.selectedIndex]: box });
  }

  #commitBox(box) {
    this.onChange(this.#replaceSelectedBox(box));
  }

  #nudgeBox(box, direction, { shiftKey, repeat }) {
    const delta = [this.viewer.width, this.viewer.height].map(
      (sizePx, axis) => (direction[axis] * (repeat ? 8 : 2)) / sizePx,
    );
    if (!shiftKey) return this.#commitBox(translateBox(box, ...delta));
    const topLeft = getCornerPosition(box, TOP_LEFT);
    const bottomRight = getCornerPosition(box, BOTTOM_RIGHT).map((coordinate, axis) =>
      clamp(coordinate + delta[axis], topLeft[axis] + 0.002, 1),
    );
    this.#commitBox(makeBoxFromCorners(box.classId, topLeft, bottomRight));
  }

  /** With Ctrl or Command, a drag creates a new box even inside an existing one. */
  #startDrag(downEvent) {
    const { stage } = this.viewer;
    const { target, ctrlKey, metaKey, clientX, clientY } = downEvent;
    const boxShape = ctrlKey || metaKey ? null : target.closest("[data-box-index]");
    const start = this.viewer.getPointerPosition(downEvent);
    const oppositeCorner = CORNERS[target.dataset.cornerIndex]?.map((side) => 1 - side);
    this.selectedIndex = boxShape ? Number(boxShape.dataset.boxIndex) : this.boxes.length;
    const original = this.boxes[this.selectedIndex];
    this.#isSelectionNew = !original;
    const computeBox = (end) => {
      if (!original) return makeBoxFromCorners(this.classId, start, end);
      if (!oppositeCorner) return translateBox(original, end[0] - start[0], end[1] - start[1]);
      return makeBoxFromCorners(original.classId, getCornerPosition(original, oppositeCorner), end);
    };
    let box;
    stage.setPointerCapture(downEvent.pointerId);
    stage.onpointermove = (moveEvent) => {
      const distancePx = Math.hypot(moveEvent.clientX - clientX, moveEvent.clientY - clientY);
      if (!box && distancePx < MIN_DRAG_PX) return;
      box = computeBox(this.viewer.getPointerPosition(moveEvent));
      this.#drawBoxes(this.#replaceSelectedBox(box));
    };
    stage.onlostpointercapture = () => {
      stage.onpointermove = null;
      const { width, height } = this.viewer;
      if (box && Math.min(box.width * width, box.height * height) >= MIN_BOX_SIZE_PX)
        return this.#commitBox(box);
      if (!original) this.selectedIndex = NO_SELECTION;
      this.#drawBoxes();
    };
    this.#drawBoxes();
  }

  #handleWheel(event) {
    event.preventDefault();
    const { scale, left, top } = this.#zoom;
    const newScale = clamp(scale * 1.002 ** -event.deltaY, 1, MAX_ZOOM);
    const [x, y] = this.viewer.getPointerPosition(event);
    this.#setZoom(newScale, left + x * (scale - newScale), top + y * (scale - newScale));
    this.#drawBoxes();
  }

  #setZoom(scale, left, top) {
    [left, top] = [left, top].map((offset) => clamp(offset, 1 - scale, 0));
    this.#zoom = { scale, left, top };
    this.viewer.stage.style.transform = `translate(${100 * left}%, ${100 * top}%) scale(${scale})`;
    this.viewer.stage.style.setProperty("--zoom", scale);
  }
}
