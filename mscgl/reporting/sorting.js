// A click on a heading sorts its table. <td> cells are numbers, with any dash last; <th> cells are names.
const names = new Intl.Collator(undefined, { numeric: true });
document.addEventListener("click", ({ target }) => {
  const heading = target.closest("thead th:has(button)");
  if (!heading) return;
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const body = heading.closest("table").tBodies[0];
  const cells = Array.from(body.rows, (row) => row.cells[heading.cellIndex]);
  const number = (cell) => parseFloat(cell.textContent.replaceAll(",", ""));
  cells.sort((a, b) =>
    a.tagName === "TH"
      ? sign * names.compare(a.textContent, b.textContent)
      : isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b)) || 0,
  );
  body.replaceChildren();
  for (const cell of cells) body.append(cell.parentNode);
});
