for (const header of document.querySelectorAll("th:has(button)")) {
  header.addEventListener("click", () => {
    const table = header.closest("table");
    const body = table.tBodies[0];
    const numeric = header.classList.contains("figure");
    // Figures start with the largest, and names with A.
    const current = header.getAttribute("aria-sort");
    const ascending = current ? current === "descending" : !numeric;
    for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", ascending ? "ascending" : "descending");

    const keyed = Array.from(body.rows, (row) => {
      const cell = row.cells[header.cellIndex];
      const key = cell.dataset.sort ?? cell.textContent;
      return { row, key: numeric ? Number(key) : key };
    });
    keyed.sort((a, b) => ((a.key > b.key) - (a.key < b.key)) * (ascending ? 1 : -1));
    body.replaceChildren();
    for (const { row } of keyed) body.append(row);
  });
}

const filter = document.getElementById("filter");
const show = document.getElementById("show");
const tests = Array.from(document.getElementById("test-table").tBodies[0].rows, (row) => ({
  row,
  text: row.cells[0].textContent.toLowerCase(),
}));

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const { row, text } of tests) {
    const wanted = !show.value || row.classList.contains(show.value);
    row.hidden = !(wanted && words.every((word) => text.includes(word)));
    shown += !row.hidden;
  }
  document.getElementById("shown").value = `${shown} of ${tests.length}`;
}

filter.addEventListener("input", applyFilter);
show.addEventListener("change", applyFilter);
applyFilter();
