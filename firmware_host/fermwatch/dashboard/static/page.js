// Keeps the page current from the messages of live.py, and says so when they stop.
import { act, reopenDraft, tell } from "./actions.js";
import { disarm, disarmMoved, holdFocus } from "./safeguards.js";
import { morphChildren } from "./morph.js";
import "./readout.js";
import { spell, zone } from "./times.js";

const YEAR = 365 * 86400; // seconds
const [LOOK_EVERY, RETRY, MINUTE] = [250, 1000, 60_000]; // milliseconds
const root = document.documentElement;
const main = document.querySelector("main");
const silence = main.dataset.silence * 1000;
let socket;
let lastHeard = Date.now();

function withZone(address) {
  const url = new URL(address, location);
  url.searchParams.set("zone", zone);
  return url;
}

function localise(within) {
  for (const time of within.querySelectorAll("time")) {
    const text = spell(Date.parse(time.dateTime) / 1000);
    if (time.textContent !== text) time.textContent = text;
  }
  for (const link of within.querySelectorAll("[data-zoned]")) link.href = withZone(link.getAttribute("href"));
}

// A dashboard that is not heard cannot take back its good news, so the page does.
function setUnheard(unheard) {
  if (root.classList.contains("unheard") === unheard) return;
  root.classList.toggle("unheard");
  for (const claim of main.querySelectorAll("[data-otherwise]")) {
    [claim.textContent, claim.dataset.otherwise] = [claim.dataset.otherwise, claim.textContent];
  }
}

function show(message) {
  lastHeard = Date.now();
  setUnheard(false);
  const template = Object.assign(document.createElement("template"), { innerHTML: message.data });
  if (!template.content.querySelector(":not([data-same])")) return;
  const restoreFocus = holdFocus();
  localise(template.content);
  morphChildren(main, template.content);
  disarmMoved(false);
  restoreFocus();
}

function connect() {
  const url = withZone(location.pathname + location.search);
  url.protocol = url.protocol.replace("http", "ws");
  socket = Object.assign(new WebSocket(url), { onmessage: show, onclose: reconnect, began: Date.now() });
  socket.onopen = () => main.querySelectorAll("[aria-pressed=true]").forEach(choose);
}

// This script is refused after a logout, and gone after an upgrade. Both call for a new page.
async function reconnect() {
  socket.onmessage = socket.onclose = null;
  socket.close();
  socket = null;
  const options = { method: "HEAD", cache: "no-store", signal: AbortSignal.timeout(silence) };
  const response = await fetch(import.meta.url, options).catch(() => null);
  if ([401, 404].includes(response?.status)) location.reload();
  else setTimeout(connect, RETRY);
}

function look() {
  if (!socket || Date.now() - lastHeard > silence) setUnheard(true);
  // After a change of network, a socket may hang without ever closing.
  if (socket && Date.now() - Math.max(lastHeard, socket.began) > 2 * silence) reconnect();
}

function choose(button) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(button.dataset.choose);
}

function press(button) {
  if (button.ariaDisabled) return tell("Nothing was done: this has just changed. Read it, then press again.", true);
  if (button.dataset.direct) disarm(button);
  act(JSON.parse(button.dataset.act));
}

main.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.act) press(button);
  if (button?.dataset.choose) choose(button);
  if (button?.dataset.cookie) {
    document.cookie = `${button.dataset.cookie}; path=/; max-age=${YEAR}; samesite=lax`;
    location.reload();
  }
});

localise(main);
setInterval(() => localise(main), MINUTE); // after midnight, a time needs its date
connect();
setInterval(look, LOOK_EVERY);
document.addEventListener("visibilitychange", look);
root.classList.remove("unstarted");
disarmMoved(true);
reopenDraft();
