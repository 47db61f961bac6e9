// The dialog that looks up one address, key or customer, and frees, resets or bans it.
// A key goes only into the body of a request, and is gone once the dialog closes.

import { call, poll } from "./api.js";
import { byId, chosen, element, keyedList, setText, toast } from "./dom.js";
import { banName, count, counted, span } from "./format.js";

const dialog = byId("client"), input = byId("who"), error = byId("client-error");
const shownHolds = 6;
let subject = null, typingTimer;

const announceChange = () => document.dispatchEvent(new Event("banschange"));

// unban frees a subject, and resolves to what came of that.
export async function unban(whom) {
  const { lifted, holds = [] } = await call("POST", "unban", { body: whom });
  const names = [...new Set(lifted.map(banName))];
  announceChange();
  return [
    lifted.length ? `Lifted ${counted(lifted.length, "ban")} on ${names.length > 3 ? counted(names.length, "client") : names.join(", ")}.` : "There was no ban to lift.",
    holds.length ? `It is still refused. ${holds[0].text}` : "It is not refused now.",
  ].join(" ");
}

async function reset(whom) {
  const { refused } = await call("POST", "reset", { body: whom });
  announceChange();
  return `Its own counters are reset${refused ? ", but it is still refused" : ""}.`;
}

const isUnknown = (status) => !status.address && !status.customer && status.counters.length + status.bans.length === 0;

function cautionOf(status) {
  if (status.caution) return `${status.caution}.`;
  if (/^(10\.|127\.|192\.168\.|172\.(1[6-9]|2\d|3[01])\.|f[cd]..:|::\/)/.test(status.address)) {
    return `${status.address} is a private address. If it is your proxy, this bans everyone behind it.`;
  }
  return isUnknown(status) ? "No rule has counted this key lately, so it may be mistyped." : "";
}

async function ban(whom, confirm) {
  const length = chosen(byId("length"));
  const caution = confirm ? "" : cautionOf(await call("POST", "status", { body: whom }));
  if (caution) return whom === subject ? askToConfirm(caution) : "";
  const placed = await call("POST", "bans", { body: { ...whom, for: length, confirm } });
  dialog.close();
  toast(`Banned ${banName(placed)} for ${span(placed.seconds_left)}${placed.warning ? `, but ${placed.warning}` : ""}.`);
  announceChange();
  return "";
}

function askToConfirm(caution) {
  setText(byId("caution-text"), caution);
  byId("caution").hidden = !caution;
  byId("client-ban").hidden = Boolean(caution);
  if (caution) byId("caution-cancel").focus();
  return "";
}

async function act(action, whom) {
  if (!input.reportValidity()) return;
  try {
    error.replaceChildren();
    setText(byId("client-done"), await action(whom ?? settle()));
  } catch (fault) {
    error.textContent = fault.message;
  }
}

const showHolds = keyedList(byId("holds"), (hold) => [hold.kind, hold.rule, hold.key, hold.address].join(" "), () => {
  const text = element("span"), button = element("button");
  button.type = "button";
  return { node: element("li", "", text, button), outdate: () => { setText(text, "This has ended."); button.onclick = null; }, fill(hold) {
    const whom = hold.address ? { address: hold.address } : { rule: hold.rule, key_id: hold.key };
    setText(text, hold.text);
    setText(button, hold.kind === "ban" ? "Lift" : "Reset");
    button.hidden = !hold.address && !hold.key;
    button.onclick = () => {
      byId("verdict").focus(); // this line is about to go
      act(hold.kind === "ban" ? unban : reset, whom);
    };
  } };
});

const showCounters = keyedList(byId("counters").querySelector("tbody"), (c) => [c.rule, c.key, c.limit].join(" "), () => {
  const rule = element("span"), about = element("small"), used = element("td", "number"), rises = element("td", "number");
  return { node: element("tr", "", element("th", "", rule, about), used, rises), fill(c) {
    setText(rule, c.rule + (c.shadow ? " (shadow)" : ""));
    setText(about, [c.limit, c.about].filter(Boolean).join(" "));
    setText(used, count(c.used));
    used.className = `number ${c.remaining ? "" : "refused"}`;
    setText(rises, c.reset_seconds ? span(c.reset_seconds) : "–");
  } };
});

function showVerdict(text, tone, { holds = [], counters = [] } = {}, notes = []) {
  setText(byId("verdict"), text);
  byId("verdict").className = tone;
  showHolds(holds.slice(0, shownHolds));
  showCounters(counters);
  setText(byId("standing-notes"), notes.filter(Boolean).join(" "));
}

function showStatus(status) {
  if (!status) return;
  const name = status.plan ? `${status.name}, on the plan ${status.plan},` : status.name;
  const notes = [
    status.holds.length > shownHolds && `And ${count(status.holds.length - shownHolds)} more.`,
    ...status.bans.filter((b) => b.suspended).slice(0, 3).map((b) => `Its ban by the rule ${b.rule} is suspended: ${b.suspended}.`),
    status.allow_listed && "It is on the allow list, so only a manual ban stops it.",
    status.unchecked && `Under ${status.unchecked.join(", ")}, only the keys that were seen lately are known.`,
    status.degraded && "Redis is out of reach, so this is only what this instance goes by meanwhile.",
  ];
  if (status.refused) showVerdict(`${name} is refused now.`, status.holds[0].kind === "limit" ? "refused" : "banned", status, notes);
  else if (isUnknown(status)) showVerdict("No rule has counted this key lately, and it is no customer's.", "muted", status, notes);
  else showVerdict(`${name} is not refused.`, status.holds.length ? "muted" : "admitted", status, notes);
}

export const refreshClient = poll(1000, async () => subject && call("POST", "status", { body: subject }), showStatus, (fault) => showVerdict(fault.message, "muted"));

// settle makes the typed text the subject, if it is not yet.
function settle() {
  clearTimeout(typingTimer);
  if (!subject && input.value.trim()) subject = { who: input.value };
  refreshClient();
  return subject;
}

// turnTo keeps nothing of the last client, the length of its ban included.
function turnTo(next) {
  clearTimeout(typingTimer);
  subject = next;
  for (const radio of byId("length").elements) radio.checked = radio.defaultChecked;
  for (const line of [error, byId("client-done")]) line.replaceChildren();
  askToConfirm("");
  showVerdict(input.value ? "Looking…" : "Whether it is refused, and why, shows here.", "muted");
  refreshClient();
}

// openClient opens the dialog, on a subject and its name if they are given.
export function openClient(whom = null, name = "") {
  input.value = name;
  turnTo(whom);
  dialog.showModal();
  if (whom) byId("verdict").focus();
}

input.addEventListener("input", () => {
  turnTo(null);
  typingTimer = setTimeout(settle, 400);
});
// Enter in the field only looks up: nobody is banned without a press of Ban.
byId("client-form").addEventListener("submit", (event) => { event.preventDefault(); settle(); });
byId("client-ban").addEventListener("click", () => act((whom) => ban(whom, false)));
byId("caution-confirm").addEventListener("click", () => act((whom) => ban(whom, true)));
byId("caution-cancel").addEventListener("click", () => { askToConfirm(""); byId("client-ban").focus(); });
byId("client-unban").addEventListener("click", () => act(unban));
byId("client-reset").addEventListener("click", () => act(reset));
byId("client-close").addEventListener("click", () => dialog.close());
byId("look-up").addEventListener("click", () => openClient());
dialog.addEventListener("close", () => {
  if (dialog.open) return; // it was opened again before this event came
  input.value = "";
  turnTo(null);
  // The row that opened the dialog may have left its table meanwhile.
  if (document.activeElement === document.body || dialog.contains(document.activeElement)) byId("rankings-title").focus({ preventScroll: true });
});
