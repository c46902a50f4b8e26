// Buttons that change state.

import { waitForFormEdits } from "./form.js";

/**
 * Call `handler` once per intended click, after the values typed in any form have been applied.
 * The second click of a double click is ignored, as is any click while `handler` is running.
 */
export function bindAction(element, handler) {
  element.onclick = async (event) => {
    event.preventDefault();
    if (event.detail > 1 || element.ariaDisabled) return;
    element.ariaDisabled = "true"; // Unlike `disabled`, this keeps the keyboard focus.
    try {
      await waitForFormEdits();
      await handler();
    } finally {
      element.ariaDisabled = null;
    }
  };
  return element;
}
