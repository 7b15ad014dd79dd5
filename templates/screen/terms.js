// Makes each glossary term explain itself, on hover, focus or tap, where a section first uses it.
(() => {
  "use strict";
  const SKIPPED = "h1, :is(h2, h3):not(.topic > *), a, label, select, svg, script, noscript, nav, header, thead, tbody, .code, .term, [data-part], #esplora caption, #glossario";
  const definitions = new Map();
  for (const row of document.querySelectorAll("#glossario tr")) {
    const [names, meaning] = [...row.cells].map((cell) => cell.textContent.trim());
    for (const name of meaning ? names.split(", ") : []) definitions.set(name, { names, meaning });
  }
  if (!definitions.size) return;

  // A word's last vowel is left free, which finds the Italian plural. The longest term wins.
  const pattern = (name) =>
    name
      .replace(/[.*+?^${}()|[\]\\]/g, "\\$&")
      .replace(/(?<=\p{L}{3})(io|[aeio])(?!\p{L})/gu, (end) => ({ a: "[ae]", io: "io?", i: "i" })[end] ?? `[${end}i]`)
      .replaceAll(" ", "\\s+");
  const terms = [...definitions.keys()].sort((a, b) => b.length - a.length);
  // What stands between «» is the user's own text, and matches as no term.
  const anyTerm = new RegExp(`«[^»]*»|(?<!\\p{L})(?:${terms.map((name) => `(${pattern(name)})`).join("|")})(?!\\p{L})`, "giu");

  const tip = Object.assign(document.createElement("div"), { id: "spiegazione", role: "tooltip", hidden: true });
  document.body.append(tip);
  let shown, leaving;

  function hide() {
    shown?.removeAttribute("aria-describedby");
    shown = null;
    tip.hidden = true;
  }

  function show(term, { names, meaning }) {
    clearTimeout(leaving);
    hide();
    shown = term;
    tip.replaceChildren(Object.assign(document.createElement("b"), { textContent: names }), ` ${meaning}`);
    tip.hidden = false;
    term.setAttribute("aria-describedby", tip.id);
    const box = term.getBoundingClientRect();
    const fitsBelow = box.bottom + tip.offsetHeight + 8 < innerHeight;
    tip.style.left = `${Math.max(8, Math.min(box.left, document.documentElement.clientWidth - tip.offsetWidth - 8))}px`;
    tip.style.top = `${scrollY + (fitsBelow ? box.bottom + 4 : box.top - tip.offsetHeight - 4)}px`;
  }

  const leave = () => (leaving = setTimeout(hide, 200)); // time enough to move onto the explanation
  tip.addEventListener("mouseenter", () => clearTimeout(leaving));
  tip.addEventListener("mouseleave", leave);
  document.addEventListener("keydown", (event) => event.key === "Escape" && hide());
  document.addEventListener("pointerdown", (event) => event.target.closest(".term, #spiegazione") || hide());

  function mark(node, match, definition) {
    const text = node.splitText(match.index);
    text.splitText(match[0].length);
    const term = Object.assign(document.createElement("dfn"), { className: "term", tabIndex: 0 });
    text.replaceWith(term);
    term.append(text);
    for (const event of ["mouseenter", "focus", "click"]) term.addEventListener(event, () => show(term, definition));
    term.addEventListener("mouseleave", leave);
    term.addEventListener("blur", hide);
  }

  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const [seen, found] = [new Set(), []];
  for (let node; (node = walker.nextNode()); ) {
    if (node.parentElement.closest(SKIPPED)) continue;
    for (const match of node.data.matchAll(anyTerm)) {
      const definition = definitions.get(terms[match.findIndex((text, at) => at && text) - 1]);
      const key = `${node.parentElement.closest("section")?.id} ${definition?.names}`;
      if (definition && !seen.has(key)) found.push([node, match, definition]);
      seen.add(key);
    }
  }
  for (const each of found.reverse()) mark(...each); // from the end, so that each match keeps its offset
})();
