// CSV serialization, with the formula escaping of taxonomy/formats/csv_export.py.

const LIST_SEPARATOR = " | ";
const ESCAPED_FIRST_CHARACTER = /^[=+\-@\t\r']/;

/** An error in an imported file. Its message is for the reviewer. */
class ImportError extends Error {}

/** Return a CSV cell. A leading apostrophe stops a spreadsheet from running `text` as a formula. */
function formatCsvCell(text) {
  const escapedText = ESCAPED_FIRST_CHARACTER.test(text) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(escapedText) ? `"${escapedText.replaceAll('"', '""')}"` : escapedText;
}

/** Return `rows` of strings as CSV, with a byte order mark so that Excel reads it as UTF-8. */
function formatCsv(rows) {
  return `\ufeff${rows.map((row) => `${row.map(formatCsvCell).join(",")}\r\n`).join("")}`;
}

/** Return `cell` without the apostrophe that `formatCsvCell` adds. */
function unescapeFormula(cell) {
  return cell.startsWith("'") && ESCAPED_FIRST_CHARACTER.test(cell.slice(1)) ? cell.slice(1) : cell;
}

/** Return the rows of CSV `text`. Its first comma, semicolon or tab is the delimiter, as spreadsheets use all three. */
function parseCsv(text) {
  const delimiter = text.match(/[,;\t]/)?.[0] ?? ",";
  const cellPattern = new RegExp(`(?:"([^"]*(?:""[^"]*)*)"|(?!")([^${delimiter}\r\n]*))(${delimiter}|\r\n?|\n|$)`, "y");
  const rows = [[]];
  while (cellPattern.lastIndex < text.length) {
    const match = cellPattern.exec(text);
    if (!match) throw new ImportError(`Row ${rows.length} has an unbalanced quotation mark.`);
    const [, quotedText, plainText, terminator] = match;
    rows.at(-1).push(unescapeFormula(plainText ?? quotedText.replaceAll('""', '"')));
    if (terminator !== delimiter) rows.push([]);
  }
  return rows;
}
