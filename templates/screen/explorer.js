// The explorer: draws the figures of the chosen attribute and metric, and lists those of the chosen window.
// It computes nothing. reports/explorer.py gives the figures, and explorer.html.j2 the words and units.
(() => {
  "use strict";
  const root = document.querySelector("#esplora");
  const data = JSON.parse(root.querySelector("script").textContent);
  const find = (selector) => root.querySelector(selector);
  const part = (name) => find(`[data-part="${name}"]`);
  const menus = Object.fromEntries([...root.querySelectorAll("select")].map((menu) => [menu.name, menu]));
  const [canvas, readout, table] = [".canvas", ".readout", "table"].map(find);
  const windowOption = (number) => menus.window.querySelector(`[value="${number}"]`);
  const trend = Array.from({ length: data.trend }, (_, number) => windowOption(number));
  const LINES_AT_FIRST = 6;
  const FONT = '13px "Source Sans 3", sans-serif';
  let entry, rows, units, drawn, chart;
  let ticked = {}; // what the reader has ticked or unticked, which lasts until the attribute changes

  function element(tag, className, ...children) {
    const made = document.createElement(tag);
    if (className) made.className = className;
    made.append(...children);
    return made;
  }

  // Digits are added while rounding would carry the value onto one of `marks`, as in the printed report.
  function number(value, digits, signed = false, marks = []) {
    while (digits < 4 && marks.some((mark) => value !== mark && Number(value.toFixed(digits)) === mark)) digits++;
    const signDisplay = signed ? "exceptZero" : "negative";
    const format = { minimumFractionDigits: digits, maximumFractionDigits: digits, useGrouping: "always", signDisplay };
    return value.toLocaleString("it-IT", format).replace("-", "−");
  }
  const plain = (value, signed) => number(value, 4, signed).replace(/,?0*$/, "");
  const isMean = () => "mean" in units;
  const valueText = (value) => number(value, +units.digits, false, isMean() ? [] : [0, 100]) + units.unit;
  const gapText = (gap, signed = false) => number(gap, +units.digits, signed, [entry.tolerance, -entry.tolerance]);
  const range = (low, high, text) => data.words.range.replace("{low}", text(low)).replace("{high}", text(high));
  const rough = (value) => (isMean() ? number(value, +units.digits) : plain(value));
  const isRough = (row) => row.cases === null && (row.low === null || isMean());

  // As in the printed report, a gap has no sign: words give its direction. Its interval has the signs of the chart's axis.
  function difference(row) {
    const size = gapText(Math.abs(row.gap));
    return size + units.gapUnit + (/[1-9]/.test(size) ? ` ${data.words[row.gap > 0 ? "more" : "less"]}` : "");
  }

  function reading(row, figure) {
    if (!row || row[figure] === null) return "–";
    if (figure === "gap") return difference(row);
    return isRough(row) ? `${data.words.about} ${rough(row.value)}${units.unit}` : valueText(row.value);
  }

  const colour = (group) => data.colours[group.style % data.colours.length];
  const dashes = (group) => data.dashes[(group.style + Math.floor(group.style / 6)) % data.dashes.length];
  const rowOf = (window, group) => rows.get(`${window} ${group}`);
  const groupsIn = (window) => entry.groups.map((_, at) => at).filter((at) => rowOf(window, at));
  const line = (group) => trend.map((_, window) => rowOf(window, group)?.[menus.figure.value] ?? null);
  const hasLine = (group) => line(group).some((value) => value !== null);

  function key(group) {
    const swatch = element("span", "swatch");
    swatch.style.borderTop = `3px ${dashes(group) ? "dashed" : "solid"} ${colour(group)}`;
    return [swatch, element("bdi", "", group.name)];
  }

  // Leaves in a menu only the options that pass, and keeps its choice if that is one of them.
  function offer(menu, passes) {
    for (const option of menu.options) option.hidden = option.disabled = !passes(+option.value);
    if (menu.selectedOptions[0].disabled) menu.value = [...menu.options].find((option) => !option.disabled).value;
  }

  function showEntry() {
    const own = data.entries.filter((each) => each.attribute === +menus.attribute.value);
    offer(menus.metric, (metric) => own.some((each) => each.metric === metric));
    entry = own.find((each) => each.metric === +menus.metric.value);
    units = menus.metric.selectedOptions[0].dataset;
    const named = entry.rows.map((row) => Object.fromEntries(entry.columns.map((name, at) => [name, row[at]])));
    rows = new Map(named.map((row) => [`${row.window} ${row.group_name}`, row]));
    offer(menus.window, (window) => groupsIn(window).length);
    if (entry.attribute !== ticked.attribute) ticked = { attribute: entry.attribute, names: new Map() };
    const lines = entry.groups.map((_, at) => at).filter(hasLine);
    drawn = new Set(lines.filter((at, place) => ticked.names.get(entry.groups[at].name) ?? place < LINES_AT_FIRST));
    part("note").textContent = units.note;
    part("tolerance").textContent = plain(entry.tolerance) + units.gapUnit;
    part("left-out").hidden = !entry.groups_left_out;
    drawChart();
    showWindow();
  }

  function showWindow() {
    const window = +menus.window.value;
    const chosen = (menu) => menu.selectedOptions[0].textContent;
    const where = element("span", "", `${chosen(menus.attribute)}; ${chosen(menus.window)}`);
    table.caption.replaceChildren(`${chosen(menus.metric)} `, where);
    const listed = entry.groups.map((_, at) => at).filter((at) => rowOf(window, at) || hasLine(at));
    const values = listed.map((at) => rowOf(window, at)?.value ?? 0);
    const longest = Math.min(...values) < 0 ? Infinity : isMean() ? Math.max(...values) : 100; // no bar can show a negative
    table.tBodies[0].replaceChildren(...listed.map((at) => tableRow(window, at, longest)));
    const shown = [entry.attribute, entry.metric, window].join(" ");
    for (const note of root.querySelectorAll("[data-on]")) note.hidden = note.dataset.on !== shown;
    canvas.setAttribute("aria-valuenow", position());
    canvas.setAttribute("aria-valuetext", chosen(menus.window));
    chart?.redraw(false);
  }

  function tableRow(window, at, longest) {
    const [group, row] = [entry.groups[at], rowOf(window, at)];
    const name = element("th", "", element("bdi", "", group.name));
    name.scope = "row";
    if (hasLine(at)) {
      const box = Object.assign(element("input"), { type: "checkbox", checked: drawn.has(at) });
      box.addEventListener("change", () => {
        drawn[box.checked ? "add" : "delete"](at);
        ticked.names.set(group.name, box.checked);
        drawChart();
      });
      name.replaceChildren(element("label", "", box, ...key(group)));
    }
    const figure = (name, ends, text) => {
      const interval = ends ? [" ", element("small", "", range(...ends, text))] : [];
      return element("td", "num", reading(row, name), ...interval);
    };
    const bar = element("div");
    bar.style.cssText = `width: ${(100 * row?.value) / longest || 0}%; border-color: ${colour(group)}`;
    const isReference = groupsIn(window).some((other) => other !== at && rowOf(window, other).reference === at);
    const verdict = row?.verdict
      ? element("span", `verdict ${row.verdict}`, data.verdicts[row.verdict])
      : element("i", "", data.words[isReference ? "reference" : row ? "uncompared" : "not_shown"]);
    const cells = [
      name,
      figure("value", row && row.low !== null && [row.low, row.high], row && isRough(row) ? rough : valueText),
      element("td", "drawn", element("div", "track", bar)),
      element("td", "num", ...(row?.cases ? [number(row.cases, 0)] : [])),
      isReference ? element("td") : figure("gap", row && row.gap_low !== null && [row.gap_low, row.gap_high], (end) => gapText(end, true)),
      element("td", "", verdict),
    ];
    cells.forEach((cell, column) => (cell.dataset.label = table.tHead.rows[0].cells[column].textContent));
    return element("tr", "", ...cells);
  }

  // The positions on the chart that the chosen window covers.
  function covered() {
    const option = menus.window.selectedOptions[0];
    if (+option.value < trend.length) return [+option.value];
    const inside = ({ dataset }) => dataset.first >= option.dataset.first && dataset.first <= option.dataset.last;
    return trend.filter(inside).map((each) => +each.value);
  }
  const position = () => covered().at(-1) ?? trend.length - 1;

  function shade(plot) {
    const { ctx, bbox } = plot;
    const [x, y] = ["x", "y"].map((scale) => (value) => plot.valToPos(value, scale, true));
    ctx.save();
    if (menus.figure.value === "gap") {
      ctx.fillStyle = "#ece7d9";
      ctx.fillRect(bbox.left, y(entry.tolerance), bbox.width, y(-entry.tolerance) - y(entry.tolerance));
    }
    ctx.fillStyle = "#1b3a5c22";
    const chosen = covered();
    if (chosen.length) ctx.fillRect(x(chosen[0] - 0.5), bbox.top, x(chosen.length) - x(0), bbox.height);
    ctx.fillStyle = "#5b6472";
    if (plot.scales.y.min <= 0) ctx.fillRect(bbox.left, y(0) - 1, bbox.width, 1.5);
    ctx.restore();
  }

  function showReadout(window) {
    readout.hidden = window === null || !groupsIn(window).length;
    if (readout.hidden) return;
    const figure = menus.figure.value;
    const item = (at) => element("p", "", ...key(entry.groups[at]), element("b", "", reading(rowOf(window, at), figure)));
    readout.replaceChildren(element("b", "", trend[window].textContent), ...[...drawn].filter(hasLine).map(item));
    const x = chart.over.offsetLeft + chart.valToPos(window, "x");
    const left = x > canvas.clientWidth / 2 ? x - readout.offsetWidth - 14 : x + 14;
    readout.style.left = `${Math.max(0, Math.min(left, canvas.clientWidth - readout.offsetWidth))}px`;
  }

  const size = () => ({ width: canvas.clientWidth, height: canvas.clientWidth < 500 ? 250 : 330 });

  function drawChart() {
    chart?.destroy();
    chart = null;
    readout.hidden = true;
    const isGap = menus.figure.value === "gap";
    part("over-time").hidden = !entry.groups.some((_, at) => hasLine(at));
    menus.figure.parentElement.hidden = !trend.some((_, window) => groupsIn(window).length);
    part("band").hidden = !isGap;
    if (part("over-time").hidden) return;
    const groups = [...drawn].filter(hasLine);
    part("key").replaceChildren(...groups.map((at) => element("span", "", ...key(entry.groups[at]))));
    // Rates start from zero, and gaps always show the tolerance, so that a small gap never looks large.
    const always = isGap ? [-entry.tolerance, entry.tolerance] : isMean() ? [] : [0];
    const held = [...always, ...groups.flatMap(line).filter((value) => value !== null)];
    const [least, most] = held.length ? [Math.min(...held), Math.max(...held)] : [0, 1];
    const margin = Math.max(0.08 * (most - least), isMean() && !isGap ? entry.tolerance : 0) || 1;
    const tick = (value) => plain(value, isGap) + (!isGap && units.unit === "%" ? "%" : "");
    const axis = { font: FONT, stroke: "#4d5664", ticks: { show: false }, grid: { stroke: "#dfe3e8", width: 1 } };
    const options = {
      ...size(),
      padding: [10, 24, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, y: false } },
      scales: {
        x: { time: false, range: [-0.5, trend.length - 0.5] },
        y: { range: [least === 0 && !isGap ? 0 : least - margin, most + margin] },
      },
      axes: [
        {
          ...axis,
          grid: { show: false },
          size: 32,
          space: 84,
          incrs: [1, 2, 3, 4, 6, 12, 24],
          values: (_, ticks) => ticks.map((at) => trend[at]?.dataset.tick ?? ""),
        },
        {
          ...axis,
          space: 44,
          size: (_, labels) => 14 + 7 * Math.max(4, ...(labels ?? []).map((label) => label.length)),
          values: (_, ticks) => ticks.map(tick),
        },
      ],
      series: [
        {},
        ...groups.map((at) => ({
          stroke: colour(entry.groups[at]),
          width: 2,
          dash: dashes(entry.groups[at]).split(" ").filter(Boolean).map((length) => 2 * length * devicePixelRatio),
          points: { show: true, size: 4, fill: colour(entry.groups[at]) },
        })),
      ],
      hooks: { drawClear: [shade], setCursor: [(plot) => chart && showReadout(plot.cursor.idx ?? null)] },
    };
    chart = new uPlot(options, [trend.map((_, at) => at), ...groups.map(line)], canvas);
    chart.over.addEventListener("click", (event) => pick(chart.posToIdx(event.offsetX)));
  }

  function pick(window) {
    if (window === undefined || trend[window].disabled) return;
    menus.window.value = window;
    showWindow();
    showReadout(window);
  }

  canvas.addEventListener("keydown", (event) => {
    const open = trend.filter((option) => !option.disabled).map((option) => +option.value);
    const [before, after] = [open.findLast((at) => at < position()), open.find((at) => at > position())];
    const targets = { ArrowLeft: before, ArrowDown: before, ArrowRight: after, ArrowUp: after, Home: open[0], End: open.at(-1) };
    if (event.key === "Escape") readout.hidden = true;
    if (!(event.key in targets)) return;
    event.preventDefault();
    pick(targets[event.key]);
  });
  canvas.addEventListener("blur", () => (readout.hidden = true));
  menus.window.addEventListener("change", showWindow);
  for (const name of ["attribute", "metric", "figure"]) menus[name].addEventListener("change", showEntry);
  new ResizeObserver(() => chart && chart.width !== canvas.clientWidth && chart.setSize(size())).observe(canvas);

  function open(finding) {
    menus.attribute.value = finding.attribute;
    menus.metric.value = finding.metric;
    menus.window.selectedIndex = 0;
    if ("window" in finding) menus.window.value = finding.window;
    showEntry();
  }

  for (const finding of data.findings) {
    const link = Object.assign(element("a", "", data.words.explore), { href: "#esplora" });
    link.addEventListener("click", () => open(finding));
    document.getElementById(finding.anchor)?.append(element("p", "tool", link));
  }
  find(".explorer").hidden = false;
  open(data.findings[0] ?? data.entries[0]);
  document.fonts.ready.then(() => chart?.redraw(false, true));
})();
