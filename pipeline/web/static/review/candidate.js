// The panel that edits the candidate settings. In the HTTP API, the candidate's key is `trial`.
// The edits of each camera and pipeline carry over to its other recordings, and survive a reload.

import { bindAction } from "../shared/actions.js";
import { getJson, postJson, uploadFile } from "../shared/api.js";
import { submitColorPick } from "../shared/color_picker.js";
import { chooseFile, showDialog, showToast } from "../shared/dialogs.js";
import { createElement, formatCount, getElement, setOptions } from "../shared/dom.js";
import { SettingsForm, waitForFormEdits } from "../shared/form.js";
import { isMissingModelError, showModelDialog } from "../shared/model_dialog.js";
import { createMountReport } from "../shared/mount_report.js";

export class CandidatePanel {
  candidate;
  /** The edited candidates by origin. A tab keeps its own, and a new tab starts with the latest. */
  #edited = JSON.parse(sessionStorage.candidates ?? localStorage.candidates ?? "{}");
  /** The candidate that Reset discarded, until the next change. */
  #discarded;
  /** The recording and time from which the candidate was loaded. */
  #source;
  /** Used as the forms' ID, so that loading a candidate discards their pending input. */
  #loadCount = 0;
  /** Requests run one at a time, because each builds on the previous one's candidate. */
  #queue = Promise.resolve();

  /** `onChange()` is called whenever the candidate must be run again. */
  constructor(onChange) {
    this.onChange = onChange;
    const createForm = (table) =>
      new SettingsForm(getElement(`${table}-form`), getElement("help"), (texts) =>
        this.#applyTexts(table, texts),
      );
    this.forms = { pipeline: createForm("pipeline"), camera: createForm("camera") };
    bindAction(getElement("reset"), () => this.#source && this.#toggleReset());
    const fitButton = createElement("button", {}, "Fit the mount");
    getElement("camera-form").after(fitButton);
    bindAction(fitButton, () => this.#source && this.#fitMount());
    bindAction(getElement("try-model"), () =>
      chooseFile(".onnx,.json", async (file) =>
        this.#selectModel(await uploadFile("review/model", file, { name: file.name })),
      ),
    );
    bindAction(getElement("try-calibration"), () =>
      chooseFile(".json,.yml,.yaml,.xml", (file) => this.#tryFile("calibration", file)),
    );
    bindAction(getElement("try-layout"), () => this.#chooseLayout());
  }

  /** Load the settings that recording `name` had at `timeS`. `pipeline` is optional. */
  async loadCandidate(name, timeS, pipeline) {
    await waitForFormEdits();
    return this.#enqueue(async () => {
      const source = { name, time_s: timeS, pipeline };
      const previous = Object.values(this.#edited);
      const response = await postJson("review/start", { ...source, previous });
      this.#source = source;
      this.#loadCount++;
      if (this.#discarded?.origin !== response.trial.origin) this.#discarded = undefined;
      this.#showCandidate(response);
      return response;
    });
  }

  /** `lastFrameTimesS` maps each recorded pipeline's name to the time of its last frame. */
  async showPipelines(lastFrameTimesS, onSelect) {
    const select = getElement("pipelines");
    const names = Object.keys(lastFrameTimesS);
    const { name: recordingName } = this.#source;
    const loadPipeline = async (name) => {
      await this.loadCandidate(recordingName, lastFrameTimesS[name], name);
      onSelect(name, lastFrameTimesS[name]);
    };
    select.onchange = () => loadPipeline((sessionStorage.pipeline = select.value));
    const { replaces } = this.candidate;
    const selectedName = names.includes(sessionStorage.pipeline) ? sessionStorage.pipeline : replaces;
    const options = names.map((name) => [name, name]);
    setOptions(select, options, selectedName);
    if (selectedName !== replaces) await loadPipeline(selectedName);
  }

  /** `timeS` is the time of the frame that was clicked. */
  pickColor(pick, timeS) {
    return submitColorPick(this.forms.pipeline.fields, pick, (pick) =>
      this.#editCandidate("review/color", { name: this.#source.name, time_s: timeS, pick }),
    );
  }

  async #applyTexts(table, texts) {
    try {
      await this.#editCandidate("review/type", { table, texts });
    } catch (error) {
      if (!(texts.detector && isMissingModelError(error))) throw error;
      const selectModel = (model) => this.#selectModel(model);
      await showModelDialog(texts.detector, "review/model", [], selectModel);
    }
  }

  async #fitMount() {
    showToast("Finding the tags in the whole recording…");
    const fit = await postJson("review/mount", { name: this.#source.name, trial: this.candidate });
    const fitted = fit.values.filter((value) => value.new != null);
    const texts = Object.fromEntries(fitted.map((value) => [`mount.${value.key}`, `${value.new}`]));
    const options = {
      title: "The mount that fits this recording",
      text: fit.advice,
      content: createMountReport(fit),
      submitLabel: "Use these values",
    };
    await showDialog(options, () => this.#applyTexts("camera", texts));
  }

  /** `key` is "calibration" or "layout". */
  async #tryFile(key, file) {
    const value = await uploadFile(`review/${key}`, file, { name: file.name });
    await this.#editCandidate("review/use-geometry", { [key]: value });
  }

  async #chooseLayout() {
    const select = createElement("select");
    const { layouts } = await getJson("review/layouts");
    setOptions(select, [...layouts.map((name) => [name, name]), ["", "A layout file…"]]);
    const dialog = { title: "Try a field layout", fields: [["Layout", select]], submitLabel: "Try" };
    await showDialog(dialog, (layout) => {
      if (layout) return this.#editCandidate("review/use-geometry", { layout });
      chooseFile(".json", (file) => this.#tryFile("layout", file));
    });
  }

  #selectModel(model) {
    return this.#editCandidate("review/use-model", model);
  }

  #toggleReset() {
    const { origin } = this.candidate;
    [this.#edited[origin], this.#discarded] = [this.#discarded, this.#edited[origin]];
    if (!this.#edited[origin]) delete this.#edited[origin];
    this.#storeEdits();
    return this.loadCandidate(this.#source.name, this.#source.time_s, this.#source.pipeline);
  }

  #editCandidate(path, parameters) {
    return this.#enqueue(async () => {
      const response = await postJson(path, { trial: this.candidate, ...parameters });
      this.#edited[response.trial.origin] = response.trial;
      this.#discarded = undefined;
      this.#storeEdits();
      this.#showCandidate(response);
      return response;
    });
  }

  #enqueue(task) {
    const result = this.#queue.then(task);
    this.#queue = result.catch(() => {});
    return result;
  }

  #storeEdits() {
    sessionStorage.candidates = localStorage.candidates = JSON.stringify(this.#edited);
  }

  #showCandidate({ trial, forms, note, edit_count: editCount }) {
    if (note) showToast(note, "error");
    this.candidate = trial;
    const resetLabel = editCount ? `Reset ${formatCount(editCount, "change")}` : "Reset";
    getElement("reset").textContent = this.#discarded ? "Undo reset" : resetLabel;
    for (const table in forms) this.forms[table].showFields(forms[table], this.#loadCount);
    this.onChange();
  }
}
