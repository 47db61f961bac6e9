// Keeps the page up to date, and asks for the token when it is needed.

import { call, hasToken, poll, setToken } from "./api.js";
import { isListed, refreshBans } from "./bans.js";
import { outcomes, showChart } from "./chart.js";
import { byId, chosen, setText, toast } from "./dom.js";
import { count, latency, rate } from "./format.js";
import { noticesOf, showNotices, showStore } from "./health.js";
import { showClients, showPaths, showRules } from "./tables.js";

const rateSeconds = 5; // the large figures are the mean of this many

function setFigure(id, [number, unit], note) {
  const [large, small] = byId(id).querySelectorAll("dd");
  setText(large, number);
  large.dataset.unit = unit;
  setText(small, note);
}

function showTraffic(overview, period) {
  for (const outcome of outcomes) {
    const latest = overview.per_second[outcome].slice(-rateSeconds);
    const mean = latest.reduce((sum, n) => sum + n, 0) / Math.max(latest.length, 1);
    setFigure(outcome, [rate(mean), "/s"], `${count(overview.decisions[outcome])} in the ${period}`);
  }
  const { median, p99 } = overview.latency;
  setFigure("latency", median ? latency(median) : ["–", ""], median ? `99% within ${latency(p99).join(" ")}` : "nothing timed");
  byId("welcome").hidden = overview.ever_decided;
  showChart(overview);
}

function showScopes({ estimated, store }, period) {
  for (const scope of document.querySelectorAll("[data-scope]")) {
    const isRanking = scope.dataset.scope === "ranking", isEstimate = isRanking && estimated;
    setText(scope, `this instance · ${isEstimate ? "estimated" : period}`);
    scope.title = isEstimate ? "There are too many requests or names to count each one, so these counts come from a sample. The chart and the rules' counts are exact." : "";
  }
  setText(byId("bans-scope"), `${store.shared && !store.degraded ? "all instances" : "this instance"} · ${count(store.bans)} in force`);
}

function showSampleSwitch(playing) {
  for (const button of [byId("sample"), byId("welcome-sample")]) {
    button.hidden = playing === undefined;
    setText(button, `${playing ? "Stop" : "Play"} sample traffic`);
    button.onclick = () => {
      byId("sample").focus(); // the welcome goes with the first request
      call("PUT", "sample-traffic", { body: { playing: !playing } }).then(refresh, (fault) => toast(fault.message));
    };
  }
}

function setLive(text, tone) {
  setText(byId("live"), text);
  byId("live").className = `live ${tone}`;
  byId("board").classList.toggle("stale", tone !== "admitted");
}

function setSignedIn(signedIn) {
  byId("board").hidden = byId("controls").hidden = !signedIn;
  byId("sign-in").hidden = signedIn;
}

function show(overview) {
  const period = overview.window_seconds > 60 ? `last ${overview.window_seconds / 60} minutes` : "last minute";
  const hasShadowRules = overview.rules.some((rule) => rule.shadow);
  setSignedIn(true);
  setLive("Live", "admitted");
  setText(byId("instance"), overview.instance);
  setText(document.querySelector("title"), `weir · ${overview.instance}`);
  showNotices(noticesOf(overview));
  showSampleSwitch(overview.sample_traffic);
  showScopes(overview, period);
  showTraffic(overview, period);
  showClients(overview.clients, hasShadowRules, isListed);
  showPaths(overview.paths, hasShadowRules);
  showRules(overview.rules);
  showStore(overview);
}

function askForToken() {
  const wasHidden = byId("sign-in").hidden;
  byId("client").close();
  setSignedIn(false);
  setLive("Locked", "");
  showNotices([]);
  setText(byId("sign-in-error"), hasToken() ? "That token was not accepted." : "");
  if (wasHidden) byId("token").focus();
}

function fail(fault) {
  if (fault.status === 401) return askForToken();
  setLive("Not connected", "banned");
  showNotices([fault.status
    ? { grave: true, title: "weir refuses this page:", detail: fault.message }
    : { grave: true, title: "weir does not answer.", detail: "Any figures below are old. This page keeps trying." }]);
}

const refresh = poll(1000, () => call("GET", "overview", { query: { window: chosen(byId("window")) } }), show, fail);

async function refreshAll() {
  await refreshBans(); // first, since the clients' badges come from it
  await refresh();
}

for (const id of ["window", "clients", "paths"]) byId(id).addEventListener("change", refresh);
document.addEventListener("banschange", refreshAll);
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  byId("token").value = "";
  refreshAll();
});
