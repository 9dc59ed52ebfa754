"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const all = (selector) => document.querySelectorAll(selector);

// As sweeper.core.units.format_duration writes them.
function duration(seconds) {
  const padded = (count, unit) => (count ? String(count).padStart(2, "0") + unit : "");
  if (seconds < 59.95) return seconds.toFixed(seconds < 9.995 ? 2 : 1) + "s";
  const whole = Math.round(seconds);
  if (whole < 3600) return Math.floor(whole / 60) + "m" + padded(whole % 60, "s");
  const minutes = Math.round(seconds / 60);
  return Math.floor(minutes / 60) + "h" + padded(minutes % 60, "m");
}

function showFullRun() {
  const input = byId("epochs");
  if (!input.checkValidity()) return;
  const epochs = input.valueAsNumber;
  for (const figure of all("[data-each]")) {
    const { once, each, price } = figure.dataset;
    const seconds = Number(once) + epochs * Number(each);
    const digits = seconds * price < 1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
    figure.textContent = price ? (seconds * price).toLocaleString("en", digits) : duration(seconds);
  }
  byId("epochs-option").textContent = epochs === Number(input.defaultValue) ? "" : ` --epochs ${epochs}`;
}

// The clipboard's own interface is closed to the frame that MLflow shows the page in.
function copy(button) {
  getSelection().selectAllChildren(button.parentElement.querySelector("pre"));
  button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function choose(number) {
  const trial = data.trials[number];
  const roles = { [data.anchor]: ", the stand-in", [data.baseline]: ", the baseline", [data.pick]: ", the pick" };
  byId("chosen-name").textContent = `Trial ${number}` + (roles[number] ?? "");
  byId("chosen-about").textContent = trial.about;
  byId("chosen-config").textContent = trial.config.map((part) => data.parts[part]).join("");
  for (const row of all("tr.chosen")) row.classList.remove("chosen");
  for (const row of all(`tr[data-trial="${number}"]`)) row.classList.add("chosen");
  if (!data.charts.curves) return;
  const { data: traces, layout } = data.charts.curves;
  const own = { x: trial.curve.map((_, at) => at + 1), y: trial.curve, name: `Trial ${number} (chosen)`, mode: "lines+markers", connectgaps: true, line: { color: "#000", dash: "dot" }, marker: { symbol: "x" } };
  Plotly.react("curves-chart", number === data.pick ? traces : [...traces, own], layout, options);
}

function compare(card) {
  const [start, end] = [...card.querySelectorAll("select")].map((select) => select.value);
  card.querySelector(".sentence").textContent = data.sentences[card.dataset.knob][`${start} ${end}`] ?? "Choose two different values.";
}

const options = { responsive: true, displaylogo: false, modeBarButtons: [["resetScale2d", "toImage"]] };
for (const [name, chart] of Object.entries(data.charts)) {
  if (chart && byId(`${name}-chart`)) Plotly.newPlot(`${name}-chart`, chart.data, chart.layout, options);
}
byId("front-chart")?.on("plotly_click", (event) => choose(event.points[0].customdata));
byId("epochs")?.addEventListener("input", showFullRun);
document.addEventListener("change", ({ target }) => target.matches(".card select") && compare(target.closest(".card")));
document.addEventListener("click", ({ target }) => {
  if (target.matches(".copyable button")) copy(target);
  const row = target.closest("[data-trial]");
  if (!row || !getSelection().isCollapsed) return;
  choose(Number(row.dataset.trial));
  byId("chosen").scrollIntoView({ block: "nearest" });
});
if (byId("epochs")) showFullRun();
if (data.trials.length) choose(data.pick ?? 0);
for (const row of all("tr.chosen")) {
  const box = row.closest(".scroll");
  box.scrollTop = row.offsetTop - box.clientHeight / 2;
}
