// DOM construction and formatting. Strings always become text nodes, which prevents HTML injection.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, attributes, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

export function createSvgElement(tag, attributes, ...children) {
  return populateElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

function populateElement(element, attributes = {}, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

const renderedData = new WeakMap();

/** Replace an element's children only if `data` has changed, to preserve focus and open menus. */
export function renderIfChanged(element, data, createChildren) {
  const serialized = JSON.stringify(data);
  if (renderedData.get(element) === serialized) return;
  renderedData.set(element, serialized);
  const focusedKey = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...createChildren(data));
  if (focusedKey) element.querySelector(`[data-key="${CSS.escape(focusedKey)}"]`)?.focus();
}

/** Populate a <select> from [value, text] pairs. */
export function setOptions(select, options, selectedValue) {
  renderIfChanged(select, options, () =>
    options.map(([value, text]) => createElement("option", { value }, text)),
  );
  if (selectedValue !== undefined && select.value !== String(selectedValue)) {
    select.value = selectedValue;
  }
}

/** Populate an element with one toggle button per name. */
export function setTabs(element, names, selectedName, onSelect) {
  const createTab = (name) =>
    createElement(
      "button",
      {
        "aria-pressed": String(name === selectedName),
        "data-key": name,
        onclick: () => onSelect(name),
      },
      createElement("span", { class: "truncate" }, name),
    );
  renderIfChanged(element, [names, selectedName], () => names.map(createTab));
}

export const formatNumber = (number, digits) => (number == null ? "–" : number.toFixed(digits));
export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const clamp = (number, min, max) => Math.min(max, Math.max(min, number));

/** Return an arrow key's direction as [dx, dy], with y down, or undefined for any other key. */
export const getArrowDirection = (event) =>
  ({ ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] })[event.key];

// A control that was operated with the pointer releases the focus. Otherwise the next Enter or
// Space, meant as a shortcut, would activate it again.
let isUsingPointer = false;
addEventListener("pointerdown", () => (isUsingPointer = true), true);
addEventListener("keydown", () => (isUsingPointer = false), true);
for (const [eventType, selector] of [
  ["click", "button, a, [type=checkbox]"],
  ["change", "select"],
]) {
  const releaseFocus = ({ target }) => {
    if (isUsingPointer && !target.closest("dialog")) target.closest(selector)?.blur();
  };
  addEventListener(eventType, releaseFocus, true);
}

/** Register a page-wide keydown handler. `handleKey` returns true if it consumed the event. */
export function addShortcutHandler(handleKey) {
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.closest("input, select, dialog");
    const isActivating = event.target.closest("button, a") && [" ", "Enter"].includes(event.key);
    if (isTyping || isActivating || event.defaultPrevented) return;
    if (handleKey(event)) event.preventDefault();
  });
}
