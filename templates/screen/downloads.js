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

  // A cell's figure, and its small print, which gets a column of its own.
  function split(cell) {
    const copy = cell.cloneNode(true);
    const details = [...copy.querySelectorAll("small")].map((small) => (small.remove(), small.textContent));
    return [clean(copy.textContent), clean(details.join("; "))];
  }

  function csv(table) {
    const cells = (row) => [...row.cells].filter((cell) => !cell.matches(".drawn")).map(split);
    const [header, ...body] = [...table.rows].map(cells);
    const detailed = header.map((_, column) => body.some((row) => row[column]?.[1]));
    const titles = header.map((parts) => clean(parts.join(" "))).map((title) => [title, `${title} (${words.detail})`]);
    const line = (row) => row.flatMap((parts, column) => parts.slice(0, detailed[column] ? 2 : 1)).map(field).join(";");
    return `\ufeff${[titles, ...body].map(line).join("\r\n")}\r\n`;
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
