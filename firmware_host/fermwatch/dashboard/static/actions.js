// What a button does: it asks actions.py, which answers with a message, a problem or a form.
// A form lives in the browser alone, so that no loss of the network can take what was typed.
import { directButtons, disarm, holdFocus } from "./safeguards.js";
import { fieldValue, spell } from "./times.js";

const PATIENCE = 15_000; // milliseconds: longer than the dashboard waits for a node
const SHOWN = 10_000; // milliseconds for which a message stays
const NO_ANSWER = "The dashboard gave no answer, so this may not have been saved.";
const KEPT = "What you typed is kept. Sending it again within ten minutes will not enter it twice.";
const INPUT_MODES = { number: "decimal", amount: "decimal", whole: "numeric" };

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// A sentence from the server is a list of texts and times.
const worded = (parts) => parts.map((part) => (typeof part === "string" ? part : spell(Date.parse(part[1].datetime) / 1000))).join("");

const messages = make("div", { className: "messages", role: "status" });
document.body.append(messages);

export function tell(text, failed) {
  const message = make("p", { className: failed ? "failed" : "" }, text);
  messages.replaceChildren(message);
  setTimeout(() => message.remove(), SHOWN);
}

async function post(action) {
  try {
    const options = { method: "POST", body: JSON.stringify(action) };
    const response = await fetch("/act", { ...options, signal: AbortSignal.timeout(PATIENCE) });
    if (response.status === 401) return { problem: ["Not saved: you have been logged out."] };
    return await response.json();
  } catch {
    return { problem: [action.values ? `${NO_ANSWER} ${KEPT}` : NO_ANSWER] };
  }
}

const newKey = () => crypto.getRandomValues(new Uint32Array(2)).join("-");

export async function act(action) {
  const answer = await post(action);
  if (answer.form) {
    open({ action: { ...action, key: newKey() }, form: answer.form, typed: {}, broken: [] });
  } else if (answer.problem || answer.message) {
    tell(worded(answer.problem ?? answer.message), answer.problem);
  }
}

function control(field) {
  if (field.kind === "choice") {
    const options = field.choices.map(([value, text]) => make("option", { value }, text));
    return make("select", {}, ...options);
  }
  if (field.kind === "long") return make("textarea", { rows: 4 });
  const type = { tick: "checkbox", time: "datetime-local" }[field.kind] ?? "text";
  return make("input", { type, inputMode: INPUT_MODES[field.kind] ?? "", autocomplete: "off" });
}

const first = (field) => (field.kind === "time" && field.value ? fieldValue(field.value) : field.value);
const held = (input) => (input.type === "checkbox" ? input.checked : input.value);

// A time that is only partly typed has no value, and must not pass for an empty one.
function read(field, input, broken) {
  if (field.kind !== "time") return held(input);
  if (broken || (input.value && isNaN(new Date(input.value)))) {
    input.focus();
    throw new RangeError(`${field.label} is not a whole time. Fill in each part of it, AM or PM too.`);
  }
  if (input.value === first(field)) return field.value;
  return input.value ? new Date(input.value).getTime() / 1000 : "";
}

const draftKey = () => `draft of ${document.querySelector("nav").dataset.user}`;

function open(draft, problemText = "") {
  if (document.querySelector("dialog")) return;
  const { form, action } = draft;
  const inputs = new Map(form.fields.map((field) => [field, control(field)]));
  const labels = [...inputs].map(([field, input]) => {
    const value = draft.typed[field.name] ?? first(field);
    if (value !== null) input[field.kind === "tick" ? "checked" : "value"] = value;
    input.id = `field-${field.name}`;
    const label = make("label", { htmlFor: input.id }, field.label);
    const hint = make("small", {}, field.hint);
    if (field.kind === "time") {
      // Firefox fills in AM unasked, so the time is read back on a 24-hour clock.
      input.oninput = () => {
        const at = new Date(input.value).getTime() / 1000;
        hint.textContent = isNaN(at) ? field.hint : `On a 24-hour clock: ${spell(at)}`;
      };
    }
    return make("div", { className: field.kind }, label, input, hint);
  });
  const problem = make("p", { className: "problem", role: "alert" }, problemText);
  const result = make("output", {});
  const cancel = make("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const send = make("button", { type: "submit", className: "main" }, form.heading);
  const heading = make("h2", { id: "form-heading" }, form.heading);
  const head = make("header", {}, heading, make("p", { className: "quiet" }, form.where));
  const text = form.text.length ? [make("p", {}, worded(form.text))] : [];
  const buttons = make("div", { className: "buttons" }, cancel, send);
  const element = make("form", { className: "card form", noValidate: true });
  element.append(head, ...text, ...labels, problem, result, buttons);
  const dialog = make("dialog", {}, element);
  dialog.setAttribute("aria-labelledby", heading.id);

  // A part-typed time does not outlive a reload, so its field stays broken until it is used again.
  const isBroken = (field, input) => input.validity.badInput || lost.has(field.name);
  const lost = new Set(draft.broken);
  const keep = () => dialog.open && sessionStorage.setItem(draftKey(), JSON.stringify(draft));
  element.onfocusout = element.oninput = (event) => {
    if (event.type === "input") {
      lost.delete(event.target.id.replace("field-", ""));
      result.textContent = "";
    }
    for (const [field, input] of inputs) draft.typed[field.name] = held(input);
    draft.broken = [...inputs].filter((pair) => isBroken(...pair)).map(([field]) => field.name);
    keep();
  };
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (send.ariaDisabled) return;
    const values = {};
    try {
      for (const [field, input] of inputs) values[field.name] = read(field, input, isBroken(field, input));
    } catch (error) {
      problem.textContent = error.message;
      lost.clear();
      return;
    }
    [send.ariaDisabled, problem.textContent] = ["true", ""];
    const answer = await post({ ...action, values });
    send.ariaDisabled = null;
    if (answer.spent) {
      action.key = newKey();
      keep();
    }
    if (answer.result) return void (result.textContent = worded(answer.result));
    if (answer.problem && dialog.open) problem.textContent = worded(answer.problem);
    else tell(worded(answer.problem ?? answer.message), answer.problem);
    if (!answer.problem) dialog.close();
  };
  const restoreFocus = holdFocus();
  dialog.onclose = () => {
    dialog.remove();
    sessionStorage.removeItem(draftKey());
    directButtons().forEach(disarm);
    restoreFocus();
  };
  document.body.append(dialog);
  dialog.showModal();
}

export function reopenDraft() {
  const draft = JSON.parse(sessionStorage.getItem(draftKey()));
  if (draft) open(draft, `The page was left or loaded again, so this may not have been saved. ${KEPT}`);
}
