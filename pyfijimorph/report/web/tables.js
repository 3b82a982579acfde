// Sorting, filtering and search for every table. Sample cards follow the rows of their table.

const MIN_ROWS_FOR_FILTERS = 8;
const MAX_FILTER_OPTIONS = 500;
const collator = new Intl.Collator(undefined, { numeric: true });

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Return the card of a row in the sample list, or null.
function findCard(row) {
  const link = row.querySelector('a[href^="#sample-"]');
  return row.closest(".samples") && link && document.getElementById(link.hash.slice(1));
}

// Return the cell's number or text, or "" for a missing value.
function getSortKey(cell) {
  const text = cell.innerHTML ? (cell.querySelector("a, span") ?? cell).textContent : "";
  if (text === "" || text === "–") return "";
  const number = Number(text.replaceAll(",", ""));
  return Number.isNaN(number) ? text : number;
}

// Sort by the column of `header`, or reverse the order if it is already ascending.
function sortTable(table, header) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const cell of table.tHead.rows[0].cells) cell.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const entries = [...table.tBodies[0].rows].map((row) => [
    getSortKey(row.cells[header.cellIndex]),
    row,
  ]);
  entries.sort(([a], [b]) => {
    if (a === "" || b === "") return (a === "") - (b === ""); // Missing values come last.
    return sign * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
  });
  for (const [, row] of entries) {
    row.parentNode.append(row);
    const card = findCard(row);
    card?.parentNode.append(card);
  }
}

// Return a <select> with the values in the column of `header`, or null if it isn't categorical.
function createColumnFilter(header, rows) {
  const values = new Set(rows.map((row) => row.cells[header.cellIndex].textContent));
  const isRequired = header.closest(".samples") && header.matches(".filterable");
  const maxValueCount = Math.min(rows.length / 2, MAX_FILTER_OPTIONS);
  const isCategorical =
    !header.matches(".number") && values.size >= 2 && values.size <= maxValueCount;
  if (!isRequired && !isCategorical) return null;
  const name = header.textContent;
  const select = createElement(
    "select",
    { name, ariaLabel: `Filter by ${name}` },
    new Option(`Any ${name}`),
    ...[...values].sort(collator.compare).map((value) => new Option(value || "(none)", value)),
  );
  select.dataset.column = header.cellIndex;
  return select;
}

// Insert a search box, the column filters and a row count before `table`.
function addFilters(table) {
  const rows = [...table.tBodies[0].rows];
  const search = createElement("input", {
    type: "search",
    placeholder: "Search",
    ariaLabel: "Search the table",
  });
  const headers = [...table.tHead.rows[0].cells];
  const selects = headers.map((header) => createColumnFilter(header, rows)).filter(Boolean);
  const rowCount = createElement("output", {}, rows.length === 1 ? "1 row" : `${rows.length} rows`);
  const form = createElement("form", { className: "table-filters" }, search, ...selects, rowCount);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const activeSelects = selects.filter((select) => select.selectedIndex > 0);
    for (const row of rows) {
      const cells = [...row.cells].map((cell) => cell.textContent);
      const text = cells.join("\n").toLowerCase();
      const isMatch =
        activeSelects.every((select) => cells[select.dataset.column] === select.value) &&
        words.every((word) => text.includes(word));
      row.hidden = !isMatch;
      const card = findCard(row);
      if (card) card.hidden = row.hidden;
    }
    rowCount.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
  });
  table.parentNode.before(form);
}

// Show only the samples that match `criteria`, which maps column names to values.
function filterSamples(criteria) {
  const form = document.querySelector(".samples .table-filters");
  form.reset();
  for (const select of form.querySelectorAll("select")) {
    if (Object.hasOwn(criteria, select.name)) select.value = criteria[select.name];
  }
  form.dispatchEvent(new Event("input"));
  form.scrollIntoView();
  form.querySelector("select")?.focus({ preventScroll: true });
}

for (const table of document.querySelectorAll("section table")) {
  const rowCount = table.tBodies[0].rows.length;
  if (rowCount >= MIN_ROWS_FOR_FILTERS || table.closest(".samples")) addFilters(table);
  if (rowCount <= 2) continue;
  for (const header of table.tHead.rows[0].cells) {
    const button = createElement("button", { type: "button" }, ...header.childNodes);
    button.addEventListener("click", () => sortTable(table, header));
    header.append(button);
  }
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-filter]");
  if (link) {
    event.preventDefault();
    filterSamples(JSON.parse(link.dataset.filter));
  }
});
