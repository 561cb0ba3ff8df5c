// How inspected values are set out: quoting, and where lines break.

const ESCAPES = { "\b": "\\b", "\t": "\\t", "\n": "\\n", "\f": "\\f", "\r": "\\r", "\\": "\\\\" };
const WIDE =
  /[\u1100-\u115f\u2e80-\u303e\u3041-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6f\uff01-\uff60\uffe0-\uffe6\u{20000}-\u{3fffd}\p{Emoji_Presentation}]/u;
const UNSEEN = /[\p{Mn}\p{Me}\p{Cc}\p{Cf}]/u;

function escapeOne(character) {
  const code = character.charCodeAt(0);
  return (
    ESCAPES[character] ??
    (code > 0xff ? `\\u${code.toString(16)}` : `\\x${code.toString(16).toUpperCase().padStart(2, "0")}`)
  );
}

const escapeText = (text) => text.replace(/[\0-\x1f\x7f-\x9f\\\ud800-\udfff]/gu, escapeOne);

function quote(text) {
  const escaped = escapeText(text);
  if (!text.includes("'")) return `'${escaped}'`;
  if (!text.includes('"')) return `"${escaped}"`;
  return text.includes("`") || text.includes("${") ? `'${escaped.replaceAll("'", "\\'")}'` : `\`${escaped}\``;
}

// The columns that text takes on a terminal.
function widthOf(text) {
  if (!/[^ -~]/.test(text)) return text.length;
  let width = 0;
  for (const character of text.normalize()) width += UNSEEN.test(character) ? 0 : WIDE.test(character) ? 2 : 1;
  return width;
}

// Short items of a long list go several to a row, in a block that is roughly square on the screen.
function inColumns(items, { indent, breakLength, compact }, hasRemainder, alignsRight) {
  const cells = hasRemainder ? items.slice(0, -1) : items;
  const widths = cells.map(widthOf);
  const widest = widths.reduce((most, width) => Math.max(most, width), 0) + 2;
  const total = widths.reduce((sum, width) => sum + width + 2, 0);
  if (widest * 3 + indent >= breakLength || (total / widest <= 5 && widest > 8)) return items;
  const typical = Math.max(widest - 3 - Math.sqrt(widest - total / items.length), 1);
  const square = Math.round(Math.sqrt(2.5 * typical * cells.length) / typical);
  const count = Math.min(square, Math.floor((breakLength - indent) / widest), compact * 4, 15);
  if (count <= 1) return items;
  const columns = new Array(count).fill(0);
  widths.forEach((width, at) => (columns[at % count] = Math.max(columns[at % count], width)));
  const rows = [];
  for (let start = 0; start < cells.length; start += count) {
    const row = cells.slice(start, start + count).map((cell, column, { length }) => {
      const padding = " ".repeat(columns[column] - widths[start + column]);
      const isLast = column === length - 1;
      if (alignsRight) return padding + cell + (isLast ? "" : ", ");
      return isLast ? cell : `${cell}, ${padding}`;
    });
    rows.push(row.join(""));
  }
  return hasRemainder ? [...rows, items.at(-1)] : rows;
}

function enclose(base, opening, items, closing, { indent, breakLength }, mayShareLine) {
  const start = base ? `${base} ${opening}` : opening;
  if (mayShareLine && !base.includes("\n")) {
    const needed = items.reduce((sum, item) => sum + item.length + 2, indent + base.length + opening.length + 10);
    if (needed <= breakLength && !items.some((item) => item.includes("\n")))
      return `${start} ${items.join(", ")} ${closing}`;
  }
  const newline = `\n${" ".repeat(indent)}`;
  return `${start}${newline}  ${items.join(`,${newline}  `)}${newline}${closing}`;
}

internal.layout = { escapeText, quote, widthOf, inColumns, enclose };
