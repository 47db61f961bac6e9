// The tables of clients, paths and rules.

import { openClient } from "./client.js";
import { byId, chosen, element, keyedList, setText } from "./dom.js";
import { clientName, count } from "./format.js";

function setCount(cell, n, tone = "") {
  cell.className = `number ${n ? tone : "zero"}`;
  setText(cell, count(n));
}

const emptyTexts = {
  busiest: "The busiest show here as requests come in.",
  most_refused: "Nothing was refused in this time.",
  most_shadowed: "No shadow rule would have refused anything more in this time.",
};

// rankedRow has the cells that clients and paths share.
function rankedRow() {
  const name = element("span", "mono"), badge = element("span", "badge banned");
  const parts = ["admitted", "shadow", "refused", "banned"].map((tone) => element("i", tone));
  const bar = element("div", "", ...parts), requests = element("td"), refused = element("td");
  const node = element("tr", "", element("th", "", name, badge), element("td", "share", bar), requests, refused);
  const fillCounts = (row) => {
    const shadowed = row.byShadow ? row.shadowed : 0;
    [row.requests - row.refused - shadowed, shadowed, row.refused - row.banned, row.banned].forEach((n, i) => { parts[i].style.flexGrow = n; });
    bar.style.width = `${Math.max(100 * row.requests / row.most, 3)}%`;
    setCount(requests, row.requests);
    if (row.byShadow) setCount(refused, row.shadowed, "shadow");
    else setCount(refused, row.refused, row.banned > row.refused / 2 ? "banned" : "refused");
  };
  return { node, name, badge, fillCounts, outdate: () => [requests, refused].forEach((cell) => setText(cell, "–")) };
}

function pathRow() {
  const { node, name, fillCounts } = rankedRow();
  return { node, fill(row) { setText(name, row.path); fillCounts(row); } };
}

function clientRow() {
  const { node, name, badge, fillCounts, outdate } = rankedRow(), button = element("button");
  node.append(element("td", "action", button));
  return { node, outdate, fill(row) {
    const action = row.banned_by_hand ? "Unban" : "Ban";
    setText(name, clientName(row));
    name.title = row.key ? `A key of the rule ${row.rule}, shown as its digest` : "";
    setText(badge, row.isBanned ? "banned" : "");
    fillCounts(row);
    setText(button, action);
    button.hidden = !row.address;
    button.setAttribute("aria-label", `${action} ${row.address}`);
    button.onclick = () => openClient(row.address, action);
  } };
}

function ranking(card, createRow) {
  const show = keyedList(card.querySelector("tbody"), (row) => row.path ?? row.address ?? row.key, createRow);
  const shadowChoice = card.querySelector("[value=most_shadowed]");
  return (lists, hasShadowRules, isBanned = () => false) => {
    const order = chosen(card), byShadow = shadowChoice.checked;
    const most = Math.max(...lists[order].map((row) => row.requests));
    shadowChoice.parentElement.hidden = !hasShadowRules && !byShadow;
    setText(card.querySelectorAll("thead .number")[1], byShadow ? "In shadow" : "Refused");
    setText(card.querySelector(".empty"), emptyTexts[order]);
    show(lists[order].map((row) => ({ ...row, most, byShadow, isBanned: row.banned_by_hand || isBanned(row) })));
  };
}

export const showClients = ranking(byId("clients"), clientRow);
export const showPaths = ranking(byId("paths"), pathRow);

function summary(rule) {
  const match = rule.match ?? [];
  const covers = match.slice(0, 2).join(", ") + (match.length > 2 ? ` and ${match.length - 2} more` : "");
  const bounds = [...rule.limit ?? [], ...rule.concurrency ? [`${rule.concurrency} at a time`] : []].join(", ");
  const key = (rule.key ?? ["ip"]).join(" + ");
  return [
    rule.direct ? "asked for by name" : covers,
    rule.conditional && "with conditions",
    `${bounds} ${key === "global" ? "in all" : `by ${key}`}`,
    rule.count_status && `counts ${rule.count_status.join(", ")}`,
    rule.ban && `bans for ${rule.ban.join(", ")}`,
  ].filter(Boolean).join(" · ");
}

function ruleRow() {
  const name = element("b"), badge = element("span", "badge shadow"), about = element("small");
  const admitted = element("td"), refused = element("td"), banned = element("td");
  badge.title = "A shadow rule refuses nobody. These counts are what it would have done.";
  return { node: element("tr", "", element("th", "", name, badge, about), admitted, refused, banned), fill(rule) {
    setText(name, rule.name);
    setText(badge, rule.shadow ? "shadow" : "");
    setText(about, summary(rule));
    setCount(admitted, rule.admitted);
    setCount(refused, rule.refused, rule.shadow ? "shadow" : "refused");
    setCount(banned, rule.banned, rule.shadow ? "shadow" : "banned");
  } };
}

export const showRules = keyedList(byId("rules").querySelector("tbody"), (rule) => rule.name, ruleRow);
