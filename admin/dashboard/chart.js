// The chart: one stacked bar for each second.

import { byId, element } from "./dom.js";
import { compact, count, span } from "./format.js";

export const outcomes = ["admitted", "challenged", "refused", "banned"];

const svg = byId("chart"), readout = byId("readout");
const margin = { left: 38, top: 10, bottom: 22 };
let series, slots, pointerX = null;

function shape(tag, attributes, text = "") {
  const node = document.createElementNS(svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// gridStep returns a round step of which at most four reach the peak.
function gridStep(peak) {
  const least = Math.max(peak / 4, 1), power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((n) => n * power).find((step) => step >= least);
}

function draw() {
  const { width, height } = svg.getBoundingClientRect();
  if (!series || width === 0) return;
  const seconds = series.admitted.length;
  const peak = Math.max(0, ...series.admitted.map((n, i) => n + series.challenged[i] + series.refused[i] + series.banned[i]));
  const step = gridStep(peak), ceiling = Math.max(Math.ceil(peak / step), 2) * step;
  const slot = (width - margin.left) / slots, floor = height - margin.bottom;
  const x = (second) => width - (seconds - second) * slot;
  const y = (n) => floor - n / ceiling * (floor - margin.top);

  const nodes = [];
  for (let n = 0; n <= ceiling; n += step) {
    nodes.push(shape("line", { x1: margin.left, x2: width, y1: y(n), y2: y(n) }),
      shape("text", { x: margin.left - 8, y: y(n) + 4, "text-anchor": "end" }, compact(n)));
  }
  for (let ago = 0; ago <= slots; ago += slots > 60 ? 60 : 15) {
    const anchor = ago === 0 ? "end" : ago === slots ? "start" : "middle";
    nodes.push(shape("text", { x: width - ago * slot, y: height - 5, "text-anchor": anchor }, ago ? `−${span(ago)}` : "now"));
  }
  const gap = slot > 4 ? Math.round(slot / 5) : 0, below = Array(seconds).fill(0);
  for (const outcome of outcomes) {
    const bars = series[outcome].map((n, i) => n ? `M${x(i) + gap} ${y(below[i])}V${y(below[i] += n)}H${x(i + 1)}V${y(below[i] - n)}z` : "");
    nodes.push(shape("path", { class: outcome, d: bars.join("") }));
  }
  const pointed = pointerX === null ? -1 : Math.floor((pointerX - x(0)) / slot);
  readout.hidden = pointed < 0 || pointed >= seconds;
  if (!readout.hidden) {
    nodes.push(shape("rect", { x: x(pointed) + gap / 2, y: margin.top, width: slot, height: floor - margin.top }));
    showReadout(pointed, pointerX > width / 2 ? pointerX - 166 : pointerX + 16);
  }
  svg.replaceChildren(...nodes);
  svg.setAttribute("aria-label", `Requests in each second of the last ${span(slots)}. The most was ${count(peak)}.`);
}

function showReadout(second, left) {
  readout.style.left = `${left}px`;
  readout.replaceChildren(`${span(series.admitted.length - second)} ago`,
    ...outcomes.filter((outcome) => outcome !== "challenged" || series.challenged[second]).map((outcome) => element("div", outcome, outcome, element("b", "", count(series[outcome][second])))));
}

export function showChart(overview) {
  series = overview.per_second;
  slots = overview.window_seconds;
  draw();
}

new ResizeObserver(draw).observe(svg);
svg.addEventListener("pointermove", (event) => { pointerX = event.clientX - svg.getBoundingClientRect().left; draw(); });
svg.addEventListener("pointerleave", () => { pointerX = null; draw(); });
