// The dialog that looks up, bans and unbans one client.

import { call } from "./api.js";
import { byId, chosen, element, toast } from "./dom.js";
import { clientName, count, counted, span } from "./format.js";

const dialog = byId("client"), address = byId("address"), standing = byId("standing"), error = byId("client-error");
let typingTimer;

const announceChange = () => document.dispatchEvent(new Event("banschange"));

// unban frees the client that query picks, and says what that lifted.
export async function unban(query) {
  const { lifted } = await call("DELETE", "bans", { query });
  const names = [...new Set(lifted.map(clientName))];
  const whom = names.length > 3 ? counted(names.length, "client") : names.join(", ");
  toast(lifted.length ? `Lifted ${counted(lifted.length, "ban")} on ${whom}.` : `${clientName(query)} had no ban. Its counters are reset.`);
  announceChange();
}

async function ban() {
  const placed = await call("POST", "bans", { body: { address: address.value, for: chosen(byId("length")) } });
  toast(`Banned ${placed.address} for ${span(placed.seconds_left)}${placed.warning ? `, but ${placed.warning}` : ""}.`);
  announceChange();
}

function counterTable(counters) {
  const row = (tag, name, ...numbers) => element("tr", "", element("th", "", name), ...numbers.map((n) => element(tag, "number", n)));
  return element("table", "", element("thead", "", row("th", "Rule", "Limit", "Left")),
    element("tbody", "", ...counters.map((c) => row("td", c.rule + (c.shadow ? " (shadow)" : ""), c.limit, count(c.remaining)))));
}

function describe(status) {
  const bans = status.bans.slice(0, 5).map((b) =>
    element("p", "banned", `${clientName(b)} is banned ${b.manual ? "by hand" : `by the rule ${b.rule}`} for ${span(b.seconds_left)} more.`));
  return [
    ...bans,
    status.bans.length > bans.length && element("p", "banned", `And ${counted(status.bans.length - bans.length, "more ban")}.`),
    !bans.length && element("p", "admitted", `${status.address} is not banned.`),
    status.deny_listed && element("p", "banned", "It is on the deny list, which only the rules file can change."),
    status.allow_listed && element("p", "", "It is on the allow list, so only a manual ban stops it."),
    status.counters.length && counterTable(status.counters),
  ].filter(Boolean);
}

async function lookUp() {
  const asked = address.value;
  const nodes = await call("GET", "status", { query: { address: asked } }).then(describe, (fault) => [element("p", "muted", fault.message)]);
  if (asked === address.value) standing.replaceChildren(...nodes);
}

function addressChanged(delay) {
  clearTimeout(typingTimer);
  error.replaceChildren();
  standing.replaceChildren(element("p", "muted", address.value ? "Looking…" : "Its bans and counters show here."));
  if (address.value) typingTimer = setTimeout(lookUp, delay);
}

// openClient opens the dialog, with the focus on the action if one is given.
export function openClient(client = "", action = "") {
  address.value = client;
  addressChanged(0);
  dialog.showModal();
  if (action) byId(`client-${action.toLowerCase()}`).focus();
}

const acting = (action) => async () => {
  if (!address.reportValidity()) return;
  try {
    await action();
    dialog.close();
  } catch (fault) {
    error.textContent = fault.message;
  }
};

address.addEventListener("input", () => addressChanged(400));
// Enter in the field only looks up: nobody is banned without a press of Ban.
byId("client-form").addEventListener("submit", (event) => { event.preventDefault(); addressChanged(0); });
byId("client-ban").addEventListener("click", acting(ban));
byId("client-unban").addEventListener("click", acting(() => unban({ address: address.value })));
byId("client-close").addEventListener("click", () => dialog.close());
byId("look-up").addEventListener("click", () => openClient());
// The row that opened the dialog may have left its table meanwhile.
dialog.addEventListener("close", () => {
  if (document.activeElement === document.body || dialog.contains(document.activeElement)) byId("clients-title").focus({ preventScroll: true });
});
