// Shows the values under the pointer or finger on a chart. trends.py gives them.
import { spell } from "./times.js";

const REACH = 0.03; // of the chart's width: a point that is further away is not shown
const GAP = 12; // pixels between the pointer and the readout
const readout = Object.assign(document.createElement("p"), { className: "readout", hidden: true });
document.body.append(readout);

function linesAt(chart, clientX) {
  const { span, unit, series } = JSON.parse(chart.dataset.readout);
  const { left, width } = chart.querySelector(".plot").getBoundingClientRect();
  const x = span[0] + ((clientX - left) / width) * (span[1] - span[0]);
  const distance = (point) => Math.abs((point[0] - x) / (span[1] - span[0]));
  const found = series.flatMap(([name, points]) => {
    const nearest = points.reduce((one, other) => (distance(other) < distance(one) ? other : one), [Infinity]);
    return distance(nearest) <= REACH ? [[name, ...nearest]] : [];
  });
  if (!found.length) return [];
  const where = unit === null ? spell(found[0][1]) : `${+found[0][1].toPrecision(6)} ${unit}`;
  return [where, ...found.map(([name, , value]) => `${name}: ${value ?? "no value"}`)];
}

function show({ target, clientX, pageY }) {
  const chart = target.closest?.("[data-readout]");
  readout.textContent = chart ? linesAt(chart, clientX).join("\n") : "";
  readout.hidden = !readout.textContent;
  if (readout.hidden) return;
  const left = clientX < innerWidth / 2 ? clientX + GAP : clientX - GAP - readout.offsetWidth;
  Object.assign(readout.style, { left: `${left}px`, top: `${pageY - GAP - readout.offsetHeight}px` });
}

addEventListener("pointermove", show);
addEventListener("pointerdown", show);
