// Saves edits in order, with undo and redo. `frame.saved` is the frame's last known annotation on
// disk, {state, text, revision}. Each request names that revision, so a stale tab changes nothing.

import { postJson } from "../shared/api.js";

export class EditQueue {
  /** "saved", "saving" or "failed". */
  status = "saved";
  editCount = 0;
  /** Each edit is {frame, before, after}, where the last two are annotations. */
  undoStack = [];
  redoStack = [];
  #tail = Promise.resolve();
  #pendingCount = 0;
  /** The frames with a failed request. Their queued requests build on it, and are dropped. */
  #failedFrames = new Set();

  /** `onFailure(frame, error)` is called once the queue has drained. */
  constructor(onStatusChange, onFailure) {
    Object.assign(this, { onStatusChange, onFailure });
  }

  async waitUntilIdle() {
    while (this.#pendingCount) await this.#tail;
  }

  submitEdit(frame, state, boxes) {
    const edit = { frame };
    this.undoStack.push(edit);
    this.redoStack = [];
    frame.state = state;
    this.#enqueueRequest(frame, async () => {
      const before = frame.saved;
      const after = await this.#sendRequest(frame, { state, boxes, revision: before?.revision });
      // Without `before`, the frame could not be opened, and was only left out.
      Object.assign(edit, { before: before ?? { state: "edited" }, after });
    });
  }

  /** Return the affected frame, or undefined if there is nothing to undo. */
  undoEdit() {
    return this.#moveEdit(this.undoStack, this.redoStack, "after", "before");
  }

  redoEdit() {
    return this.#moveEdit(this.redoStack, this.undoStack, "before", "after");
  }

  #moveEdit(sourceStack, targetStack, currentKey, targetKey) {
    const edit = sourceStack.pop();
    if (!edit) return undefined;
    targetStack.push(edit);
    this.#enqueueRequest(edit.frame, () => {
      const { state, text } = edit[targetKey];
      return this.#sendRequest(edit.frame, { state, text, revision: edit[currentKey].revision });
    });
    return edit.frame;
  }

  async #sendRequest(frame, request) {
    frame.saved = await postJson("labels/frame", { name: frame.name, ...request });
    return frame.saved;
  }

  #enqueueRequest(frame, sendRequest) {
    this.editCount++;
    this.#pendingCount++;
    this.#setStatus("saving");
    this.#tail = this.#tail
      .then(() => this.#failedFrames.has(frame) || sendRequest())
      .catch((error) => this.#handleFailure(frame, error))
      .then(() => {
        if (--this.#pendingCount) return;
        const hasFailed = this.#failedFrames.size > 0;
        for (const failedFrame of this.#failedFrames) this.#revertFrame(failedFrame);
        this.#failedFrames.clear();
        this.#setStatus(hasFailed ? "failed" : "saved");
      });
  }

  #handleFailure(frame, error) {
    this.#failedFrames.add(frame);
    this.waitUntilIdle().then(() => this.onFailure(frame, error));
  }

  /** Show the last known state, and forget the edits that never reached the disk. */
  #revertFrame(frame) {
    frame.state = frame.saved?.state ?? "proposed";
    this.undoStack = this.undoStack.filter((edit) => edit.after);
    this.redoStack = this.redoStack.filter((edit) => edit.frame !== frame);
  }

  #setStatus(status) {
    this.status = status;
    this.onStatusChange();
  }
}
