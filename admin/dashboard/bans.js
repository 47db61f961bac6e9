// The list of bans, a page at a time.

import { call, poll } from "./api.js";
import { unban } from "./client.js";
import { byId, element, keyedList, setText, toast } from "./dom.js";
import { clientName, span } from "./format.js";

const pageSize = 8;
const card = byId("bans");
const cursors = [""]; // of each page up to the one shown
let page = { bans: [] };

// isListed reports whether a client has a ban on the page shown.
export const isListed = (client) => page.bans.some((ban) => client.address ? ban.address === client.address : ban.key === client.key);

function banRow() {
  const name = element("th", "mono"), reason = element("td", "reason"), left = element("td", "number"), button = element("button", "", "Unban");
  return {
    node: element("tr", "", name, reason, left, element("td", "action", button)),
    outdate: () => setText(left, "–"),
    fill(ban) {
      setText(name, clientName(ban));
      setText(reason, ban.manual ? "by hand" : ban.rule + (ban.offence > 1 ? `, offence ${ban.offence}` : ""));
      setText(left, span(ban.seconds_left));
      left.title = `Until ${new Date(ban.until).toLocaleString()}`;
      button.setAttribute("aria-label", `Unban ${clientName(ban)}`);
      button.onclick = () => {
        byId("bans-title").focus({ preventScroll: true }); // this row is about to go
        unban(ban.manual ? { address: ban.address } : { rule: ban.rule, key: ban.key }).catch((fault) => toast(`Unban failed: ${fault.message}.`));
      };
    },
  };
}

const showRows = keyedList(card.querySelector("tbody"), (ban) => ban.manual ? ban.address : `${ban.key} ${ban.rule}`, banRow);

function show(answer, emptyText = "Nobody is banned.") {
  page = answer;
  if (page.bans.length === 0 && cursors.length > 1) {
    cursors.pop();
    return refreshBans();
  }
  showRows(page.bans);
  setText(card.querySelector(".empty"), emptyText);
  setText(byId("page"), `Page ${cursors.length}`);
  byId("pages").hidden = !page.next && cursors.length === 1 && !byId("pages").contains(document.activeElement);
  byId("previous").setAttribute("aria-disabled", cursors.length === 1);
  byId("next").setAttribute("aria-disabled", !page.next);
}

export const refreshBans = poll(1000, () => call("GET", "bans", { query: { limit: pageSize, cursor: cursors.at(-1) } }),
  show, (fault) => show({ bans: [] }, `Bans cannot be listed: ${fault.message}.`));

byId("previous").addEventListener("click", () => {
  if (cursors.length > 1) cursors.pop();
  refreshBans();
});
byId("next").addEventListener("click", () => {
  if (page.next && page.next !== cursors.at(-1)) cursors.push(page.next);
  refreshBans();
});
