
// Names, messages and listings come from submitted sources. They enter the page only as textContent.
const data = JSON.parse(document.getElementById("data").textContent);
const dialog = document.querySelector("dialog");
const byId = (id) => document.getElementById(id);
const CONTEXT_LINES = 3;
let opened = null;

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function sortBy(heading, body) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const collator = new Intl.Collator("en", { numeric: true });
  const rows = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, text: cell.textContent, order: Number(cell.dataset.order) };
  });
  // Cells with no change to sort by come last in both directions.
  rows.sort(
    (a, b) => isNaN(a.order) - isNaN(b.order) || sign * (a.order - b.order || collator.compare(a.text, b.text)),
  );
  body.append(...rows.map(({ row }) => row));
}

async function linesOf(side) {
  if (!data.listings[side.listing]) return [];
  const packed = Uint8Array.from(atob(data.listings[side.listing]), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return (await new Response(stream).text()).trimEnd().split("\n");
}

async function openPair(pair) {
  opened = { sides: pair.sides, lines: await Promise.all(pair.sides.map(linesOf)) };
  const names = new Set(pair.sides.map((side) => side.name).filter(Boolean));
  dialog.querySelector("h2").textContent = `${pair.source}: ${[...names].join(" → ")}`;
  byId("figures").replaceChildren();
  for (const [title, text, tone] of pair.metrics) {
    const row = byId("figures").insertRow();
    add(row, "td", title, "left");
    add(row, "td", text, tone);
  }
  byId("notes").replaceChildren();
  for (const note of pair.notes) add(byId("notes"), "li", note);
  drawDiff();
  dialog.showModal();
  byId("listing").scrollTop = 0;
}

function drawDiff() {
  const { sides, lines } = opened;
  const loose = (side, place) => side.map((line) => withoutNumbering(line.replaceAll(sides[place].name, "")));
  const rows = alignLines(...(byId("loose").checked ? lines.map(loose) : lines));
  const differing = rows.filter((row) => !row.same).length;
  const whole = sides.every((side, place) => !side.name || lines[place].length);
  byId("tally").textContent = whole
    ? `${differing} of ${rows.length} lines differ.`
    : "This page was made without some of this kernel's assembly.";
  const table = byId("diff");
  table.replaceChildren();
  const head = table.createTHead().insertRow();
  for (const side of sides) {
    add(head, "th", "", "number");
    add(head, "th", side.arm);
  }
  const body = table.createTBody();
  const fold = byId("folded").checked && differing > 0;
  let gap = null;
  rows.forEach((row, place) => {
    const near = rows.slice(Math.max(0, place - CONTEXT_LINES), place + CONTEXT_LINES + 1);
    if (fold && near.every((other) => other.same)) {
      gap ??= { lines: 0, cell: Object.assign(add(add(body, "tr"), "td", "", "gap"), { colSpan: 4 }) };
      gap.cell.textContent = `equal lines: ${++gap.lines}`;
      return;
    }
    gap = null;
    const line = add(body, "tr");
    [row.left, row.right].forEach((at, side) => {
      add(line, "td", at === null ? "" : at + 1, "number");
      add(line, "td", lines[side][at] ?? "", row.same || at === null ? "" : side ? "added" : "removed");
    });
  });
}

const sections = [...document.querySelectorAll("section")];
const tabs = [...document.querySelectorAll("nav button")];
sections.forEach((section, arm) => {
  tabs[arm].onclick = () => {
    sections.forEach((other) => (other.hidden = other !== section));
    tabs.forEach((tab) => (tab.ariaPressed = String(tab === tabs[arm])));
  };
  const body = section.querySelector(".kernels tbody");
  if (!body) return;
  for (const heading of section.querySelectorAll(".kernels th")) heading.onclick = () => sortBy(heading, body);
  section.querySelector("input").oninput = ({ target }) => {
    for (const row of body.rows) {
      const names = [...row.querySelectorAll(".words")].map((cell) => cell.textContent).join(" ");
      row.hidden = !names.toLowerCase().includes(target.value.trim().toLowerCase());
    }
  };
  body.onclick = ({ target }) => openPair(data.arms[arm][target.closest("tr").dataset.pair]);
  body.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    event.target.click();
  };
});
byId("loose").onchange = byId("folded").onchange = drawDiff;
byId("close").onclick = () => dialog.close();
