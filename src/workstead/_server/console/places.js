// Addresses within the console. They lie in the fragment, so they reach no server's log.

// As bytes, since a name need not be UTF-8: the API gives such a byte as a lone surrogate.
export const encodePath = (path) =>
  Array.from(path, (character) => {
    const code = character.codePointAt(0);
    if (code >= 0xdc80 && code <= 0xdcff) return `%${(code - 0xdc00).toString(16)}`;
    return character === "/" ? character : encodeURIComponent(character);
  }).join("");

const ONE_CHARACTER = /%[cd].%[89ab].|%e.(?:%[89ab].){2}|%f[0-4](?:%[89ab].){3}|%[0-9a-f]{2}/gi;

const decodePath = (text) =>
  text.replace(ONE_CHARACTER, (encoded) => {
    try {
      return decodeURIComponent(encoded);
    } catch {
      return encoded.replace(/%(..)/g, (_, hex) => String.fromCharCode(0xdc00 + parseInt(hex, 16)));
    }
  });

export function placeOf(workspace, tab = "timeline", options = {}) {
  const given = Object.entries(options).filter(([, value]) => value);
  const query = given.map(([name, value]) => `${name}=${encodePath(value)}`).join("&");
  return `#/${workspace}/${tab}${query && "?"}${query}`;
}

const NAME = "[A-Za-z0-9][A-Za-z0-9._-]*";
const PLACE = new RegExp(`^#/(${NAME}/${NAME})(?:/([a-z]*))?(?:\\?(.*))?$`);

// Null for the list of workspaces.
export function currentPlace() {
  const [found, workspace, tab, query] = PLACE.exec(location.hash) ?? [];
  if (!found) return null;
  const pairs = (query ?? "").split("&").map((pair) => pair.split("=").map(decodePath));
  return { workspace, tab: tab || "timeline", options: Object.fromEntries(pairs) };
}
