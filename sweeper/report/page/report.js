"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const isFramed = window !== window.top;
const all = (selector) => document.querySelectorAll(selector);

// As sweeper.base.units.format_duration writes them.
function duration(seconds) {
  const padded = (count, unit) => (count ? String(count).padStart(2, "0") + unit : "");
  if (seconds < 59.95) return seconds.toFixed(seconds < 9.995 ? 2 : 1) + "s";
  const whole = Math.round(seconds);
  if (whole < 3600) return Math.floor(whole / 60) + "m" + padded(whole % 60, "s");
  const minutes = Math.round(seconds / 60);
  return Math.floor(minutes / 60) + "h" + padded(minutes % 60, "m");
}

let folder = data.folder;

// Puts the sweep's folder into a command, quoted for a shell.
function inFolder(command) {
  const escaped = folder.replaceAll("'", `'"'"'`);
  const quoted = /^[\w@%+=:,./-]+$/.test(folder) ? folder : `'${escaped}'`;
  const fill = (piece) => piece.replaceAll(data.folder_mark, () => (piece[0] === "'" ? escaped : quoted));
  return command.replace(/'[^']*'|"[^"]*"|[^'"]+/g, fill);
}

// A page that has pareto.png beside it moved with its folder. One that was saved alone did not,
// and nor did MLflow's copy. A file on another host or on a Windows drive has no path for a shell.
function followFolder() {
  if (location.protocol !== "file:" || location.host) return;
  const here = decodeURIComponent(location.pathname).replace(/\/[^/]*$/, "");
  if (here === folder || /^\/\w:|\/[0-9a-f]{32}\/artifacts$/.test(here)) return;
  const picture = new Image();
  picture.onload = () => {
    folder = here;
    document.title = byId("name").textContent = here.split("/").pop();
    byId("moved").hidden = false;
    for (const text of all("[data-command]")) text.textContent = inFolder(text.dataset.command);
    if (data.trials.length) showChosen();
  };
  picture.src = "pareto.png";
}

const runSeconds = (run, epochs) => run.once_s + epochs * run.each_s;

function price(amount) {
  const digits = amount < 1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  return data.currency + amount.toLocaleString("en", digits);
}

function showFullRun(number, epochs) {
  const { run } = data.trials[number];
  const cost = run?.price_a_second ? `, for ${price(runSeconds(run, epochs) * run.price_a_second)}` : "";
  byId("run-time").textContent = run ? duration(runSeconds(run, epochs)) : "";
  byId("run-note").textContent = run ? run.note + cost : "Its time is not known.";
  const baseline = number === data.baseline ? null : data.trials[data.baseline];
  const unless = baseline?.curve.length ? "" : ", without validation";
  byId("baseline-run").textContent = baseline?.run ? `The baseline would take ${duration(runSeconds(baseline.run, epochs))}${unless}.` : "";
}

function showOwnCommand(own, epochs, usual) {
  byId("own").hidden = !own;
  if (!own) return;
  const isStale = !own.follows_epochs && epochs !== usual;
  byId("own-note").textContent = isStale ? `Its settings are worked out for ${usual} epochs. For ${epochs}, use the command above.` : "";
  byId("own-command").textContent = isStale ? "" : inFolder(own.text.replaceAll(data.epochs_mark, epochs));
  byId("own-command").parentElement.hidden = isStale;
}

// Everything that depends on the chosen trial and the typed epochs.
function showChosen() {
  const number = Number(byId("choice").value);
  const trial = data.trials[number];
  const input = byId("epochs");
  const [epochs, usual, isValid] = [input.valueAsNumber, Number(input.defaultValue), input.checkValidity()];
  byId("chosen-about").textContent = trial.about;
  input.ariaInvalid = String(!isValid);
  byId("epochs-error").hidden = isValid;
  for (const part of all(".by-epochs")) part.hidden = !isValid;
  if (!isValid) return;
  showFullRun(number, epochs);
  showOwnCommand(trial.own_command, epochs, usual);
  byId("advice").textContent = trial.advice;
  byId("train").textContent = inFolder(trial.command) + (epochs === usual ? "" : ` --epochs ${epochs}`);
  const config = trial.config.map((part) => data.parts[part]).join("");
  byId("chosen-config").textContent = config.replace(/^epochs: \d+$/m, `epochs: ${epochs}`);
}

// The clipboard's own interface is closed to the frame that MLflow shows the page in.
function copy(button) {
  getSelection().selectAllChildren(button.parentElement.querySelector("pre"));
  button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

// Rings the chosen trial's point. The pick has a ring of its own.
function markOnFront(number) {
  const chart = byId("front-chart");
  if (!chart) return;
  const traces = chart.data.filter((trace) => trace.name !== "Chosen");
  const own = traces.find((trace) => trace.customdata?.includes(number));
  if (own && number !== data.pick) {
    const at = own.customdata.indexOf(number);
    const marker = { symbol: "circle-open", size: 26, color: "#0072B2", line: { width: 2 } };
    traces.push({ name: "Chosen", x: [own.x[at]], y: [own.y[at]], xaxis: own.xaxis, yaxis: own.yaxis, mode: "markers", marker, hoverinfo: "skip", cliponaxis: false, showlegend: false });
  }
  Plotly.react(chart, traces, chart.layout, options);
}

// One of a table's buttons is in the order of Tab, and the arrow keys reach the others.
function moveInTable(event) {
  const row = event.target.closest(".trials [data-trial]");
  const step = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  const next = row?.[step]?.querySelector("button");
  if (!next) return;
  event.preventDefault();
  [event.target.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
}

function choose(number) {
  const trial = data.trials[number];
  byId("choice").value = number;
  showChosen();
  if (trial.advice) byId("config").open = true;
  markOnFront(number);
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

// MLflow's frame blocks downloads, and Plotly would still report one.
const buttons = isFramed ? ["resetScale2d"] : ["resetScale2d", "toImage"];
const options = { responsive: true, displaylogo: false, modeBarButtons: [buttons] };
for (const [name, chart] of Object.entries(data.charts)) {
  if (!chart || !byId(`${name}-chart`)) continue;
  if (matchMedia("(pointer: coarse)").matches) chart.layout.dragmode = false; // a swipe scrolls
  Plotly.newPlot(`${name}-chart`, chart.data, chart.layout, options);
}
byId("front-chart")?.on("plotly_click", (event) => choose(event.points[0].customdata));
byId("choice")?.addEventListener("change", ({ target }) => choose(Number(target.value)));
byId("epochs")?.addEventListener("input", showChosen);
document.addEventListener("keydown", moveInTable);
document.addEventListener("change", ({ target }) => target.matches(".card select") && compare(target.closest(".card")));
document.addEventListener("click", ({ target }) => {
  if (target.matches(".copyable button")) copy(target);
  const row = target.closest("[data-trial]");
  if (!row || !(target.matches("button") || getSelection().isCollapsed)) return;
  choose(Number(row.dataset.trial));
  byId("choice").scrollIntoView({ block: "nearest" });
  byId("choice").focus({ preventScroll: true });
});
followFolder();
if (data.trials.length) choose(data.pick ?? 0);
for (const row of all("tr.chosen")) {
  const box = row.closest(".scroll");
  box.scrollTop = row.offsetTop - box.clientHeight / 2;
}
// MLflow's link opens on the plot. scrollIntoView would move MLflow's own page too.
if (isFramed && byId("front-chart")) scrollTo(0, Math.max(0, byId("front-chart").getBoundingClientRect().bottom - innerHeight));
