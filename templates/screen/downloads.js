// Puts a button under each table, which saves it as CSV for Italian Excel, as schemas/spreadsheet.py writes it.
(() => {
  "use strict";
  const words = document.querySelector("#contenuto").dataset;
  const NUMBER = /^[+−-]?\d[\d.,]*%?$/;
  const clean = (text) => text.replace(/[\u2066-\u2069]/g, "").replace(/\s+/g, " ").trim();

  // Text that a spreadsheet would run as a formula gets a leading apostrophe. A row's name is text, even "+55".
  function field(text, column) {
    const safe = column && NUMBER.test(text) ? text.replace("−", "-").replace("+", "") : text.replace(/^[=+\-@]/, "'$&");
    return `"${safe.replaceAll('"', '""')}"`;
  }

  const FIGURE = /^(?:circa )?([+−]?\d[\d.,]*)(%?)(?: (?!in |su )\S+)?(?: in (più|meno))?$/;
  const [SHARE, RANGE] = [/^([\d.]+) su ([\d.]+)$/, /^da ([+−]?[\d.,]+%?) a ([+−]?[\d.,]+%?)$/];
  const negated = (text) => (text.startsWith("−") ? text.slice(1) : /[1-9]/.test(text) ? `−${text}` : text);

  // A cell's figure as a signed number, and each part of its small print, by what its column's title gains.
  function split(cell, column) {
    const copy = cell.cloneNode(true);
    const details = [...copy.querySelectorAll("small")].map((small) => (small.remove(), clean(small.textContent)));
    const text = clean(copy.textContent);
    const [, size, percent, direction] = (column && text.match(FIGURE)) || [];
    const parts = { "": size ? (direction === "meno" ? negated(size) : size) + percent : text };
    for (const detail of details.filter(Boolean)) {
      const [share, range] = [detail.match(SHARE), detail.match(RANGE)];
      if (share) [parts[words.counted], parts[words.among]] = share.slice(1);
      else if (range) [parts[words.low], parts[words.high]] = range.slice(1);
      else parts[words.detail] = [parts[words.detail], detail].filter(Boolean).join("; ");
    }
    return parts;
  }

  // The last column names the table, with its attribute, metric and period.
  function csv(table) {
    const [header, ...cells] = [...table.rows].map((row) => [...row.cells].filter((cell) => !cell.matches(".drawn")));
    const body = cells.map((row) => row.map(split));
    const columns = header.flatMap((cell, at) => {
      const parts = new Set(body.flatMap((row) => Object.keys(row[at] ?? {})));
      return [...parts].map((part) => ({ at, part, title: clean(cell.textContent) + (part && ` (${part})`) }));
    });
    const titles = [...columns.map((column) => column.title), words.table];
    const rows = body.map((row) => [...columns.map(({ at, part }) => row[at]?.[part] ?? ""), title(table)]);
    return `\ufeff${[titles, ...rows].map((row) => row.map(field).join(";")).join("\r\n")}\r\n`;
  }

  // The nearest heading before the table, and its caption or else the bold opening of the paragraph above it.
  function title(table) {
    const before = (heading) => heading.compareDocumentPosition(table) & Node.DOCUMENT_POSITION_FOLLOWING;
    const heading = [...document.querySelectorAll("main :is(h2, h3, h4)")].findLast(before);
    const caption = table.caption ?? table.closest(".scroll")?.previousElementSibling?.querySelector(":scope > b:first-child");
    return clean(`${heading?.textContent ?? ""} ${caption?.textContent ?? ""}`);
  }

  function save(table) {
    const name = title(table).toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
    const link = document.createElement("a");
    link.download = `${name.join("-").slice(0, 100)}.csv`;
    link.href = URL.createObjectURL(new Blob([csv(table)], { type: "text/csv" }));
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  }

  for (const table of document.querySelectorAll("main table")) {
    if (!table.tHead || table.closest(".signatures")) continue;
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: words.download });
    button.addEventListener("click", () => save(table));
    const holder = Object.assign(document.createElement("p"), { className: "tool download" });
    holder.append(button);
    (table.closest(".scroll") ?? table).after(holder);
  }
})();
