// util.inspect: a value as Node's console shows it.

const { customInspect, kindOf } = internal;
const { escapeText, quote, inColumns, enclose } = internal.layout;

const DEFAULTS = {
  depth: 2,
  breakLength: 80,
  compact: 3,
  maxArrayLength: 100,
  maxStringLength: 10000,
  sorted: false,
  customInspect: true,
};
const UNHONOURED = ["showHidden", "showProxy", "getters", "numericSeparator"];
const LONG_LIST = 100_000;
const BOXES = { Number, String, Boolean, BigInt, Symbol };
const isEnumerable = (value, key) => Object.prototype.propertyIsEnumerable.call(value, key);
const isIndex = (key) => typeof key === "string" && `${key >>> 0}` === key;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function classOf(value) {
  for (let holder = value; holder; holder = Object.getPrototypeOf(holder)) {
    const Class = Object.getOwnPropertyDescriptor(holder, "constructor")?.value;
    if (
      typeof Class === "function" &&
      Class.name &&
      Object.prototype.isPrototypeOf.call(Class.prototype ?? {}, value)
    ) {
      return String(Class.name);
    }
  }
  return null;
}

function titleOf(name, tag, fallback, size = "") {
  const title = name === null ? `[${fallback}${size}: null prototype]` : name + size;
  return tag && tag !== (name ?? fallback) ? `${title} [${tag}]` : title;
}

// A string for each index of a long list could take more memory than the list, so only those that show are made.
function ownKeys(value, kind, most) {
  if (kind === "TypedArray") return [];
  if (kind === "Array" && value.length > LONG_LIST && most < LONG_LIST) {
    const first = Object.keys(Array.prototype.slice.call(value, 0, most));
    if (first.length === most) return first;
  }
  return Object.keys(value);
}

function functionBase(value) {
  if (/^class\b(?!\s*\()/.test(Function.prototype.toString.call(value))) {
    const parent = Object.getPrototypeOf(value)?.name;
    return `[class ${(Object.hasOwn(value, "name") && value.name) || "(anonymous)"}${parent ? ` extends ${parent}` : ""}]`;
  }
  return `[${value[Symbol.toStringTag] ?? "Function"}${value.name ? `: ${value.name}` : " (anonymous)"}]`;
}

function errorBase(error, name, keys, indent) {
  const heading = Error.prototype.toString.call(error);
  let text = typeof error.stack === "string" && error.stack ? internal.stackOf(error) : heading;
  if (text.startsWith("    at ")) text = `${heading}\n${text}`;
  text = text.replace(/(\n {4}at .*)\n$/, "$1");
  for (const key of ["name", "message", "stack"]) {
    if (keys.includes(key) && text.includes(error[key])) keys.splice(keys.indexOf(key), 1);
  }
  if ("cause" in error && !keys.includes("cause")) keys.push("cause");
  if (Array.isArray(error.errors) && !keys.includes("errors")) keys.push("errors");
  const given = `${error.name}`;
  if (name && given.endsWith("Error") && text.startsWith(given) && name !== given) {
    text = (name.includes(given) ? name : `${name} [${given}]`) + text.slice(given.length);
  }
  return (text.includes("\n    at ") ? text : `[${text}]`).replaceAll("\n", `\n${" ".repeat(indent)}`);
}

class Inspection {
  indent = 0;
  ancestors = [];
  references = new Map();
  lastLevel = 0; // of the object that was opened most recently

  constructor(options) {
    this.options = options;
    this.depth = options.depth ?? Infinity;
    this.breakLength = options.breakLength;
    this.compact = options.compact || 0;
    this.most = Math.max(0, options.maxArrayLength ?? Infinity);
  }

  show(value, level) {
    if (typeof value === "string") return this.string(value);
    if (typeof value === "bigint") return `${value}n`;
    if (value === null || (typeof value !== "object" && typeof value !== "function"))
      return Object.is(value, -0) ? "-0" : String(value);
    if (
      this.options.customInspect &&
      typeof value[customInspect] === "function" &&
      value.constructor?.prototype !== value
    ) {
      const depth = this.depth - level;
      const shown = value[customInspect](depth, { ...this.options, depth, stylize: (text) => text }, inspect);
      if (typeof shown !== "object") return `${shown}`.replaceAll("\n", `\n${" ".repeat(this.indent)}`);
      if (shown !== value) return this.show(shown, level);
    }
    if (!this.ancestors.includes(value)) return this.object(value, level);
    if (!this.references.has(value)) this.references.set(value, this.references.size + 1);
    return `[Circular *${this.references.get(value)}]`;
  }

  inner(value, level) {
    this.indent += 2;
    const shown = this.show(value, level + 1);
    this.indent -= 2;
    return shown;
  }

  string(whole) {
    const text = whole.slice(0, this.options.maxStringLength ?? Infinity);
    const rest = text.length < whole.length ? `... ${counted(whole.length - text.length, "more character")}` : "";
    const lines = text.length > 16 && text.length > this.breakLength - this.indent - 4 ? text.split(/(?<=\n)/) : [text];
    return lines.map(quote).join(` +\n${" ".repeat(this.indent + 2)}`) + rest;
  }

  held(owner, key, level) {
    const { value, get, set } = Object.getOwnPropertyDescriptor(owner, key) ?? { value: owner[key] };
    return get || set ? `[${[get && "Getter", set && "Setter"].filter(Boolean).join("/")}]` : this.inner(value, level);
  }

  property(owner, key, level) {
    let name = key;
    if (typeof key === "symbol" || !isEnumerable(owner, key)) name = `[${escapeText(String(key))}]`;
    else if (key === "__proto__") name = "['__proto__']";
    else if (!/^[a-zA-Z_]\w*$/.test(key)) name = quote(key);
    return `${name}: ${this.held(owner, key, level)}`;
  }

  elements(list, level, indices) {
    const items = [];
    let [at, next] = [0, 0];
    while (at < list.length && items.length < this.most) {
      const present = indices ? +(indices[next] ?? list.length) : at;
      if (present > at) {
        items.push(`<${counted(present - at, "empty item")}>`);
        at = present;
      } else {
        items.push(this.held(list, at++, level));
        next++;
      }
    }
    return at < list.length ? [...items, `... ${counted(list.length - at, "more item")}`] : items;
  }

  members(collection, kind, level) {
    const show = (item) => this.inner(item, level);
    const entries = (kind === "Map" ? Map : Set).prototype.entries.call(collection).take(this.most);
    const items = entries
      .map(([key, item]) => (kind === "Map" ? `${show(key)} => ${show(item)}` : show(key)))
      .toArray();
    return items.length < collection.size
      ? [...items, `... ${counted(collection.size - items.length, "more item")}`]
      : items;
  }

  // Either a `base` that stands by itself, or a `title` for the brackets, with the `items` that come before the keys.
  shape(value, kind, name, tag, keys, level) {
    const title = (size) => titleOf(name, tag, kind === "TypedArray" ? tag : kind, size);
    const prefixed = (text) => (name === kind ? text : `${title()} ${text}`);
    if (typeof value === "function") return { base: functionBase(value) };
    switch (kind) {
      case "Array":
      case "TypedArray": {
        const indices = kind === "Array" ? keys.splice(0, keys.findLastIndex(isIndex) + 1) : null;
        return {
          title: name === "Array" && !tag ? "" : title(`(${value.length})`),
          isList: true,
          items: () => this.elements(value, level, indices),
          size: value.length,
        };
      }
      case "Map":
      case "Set":
        return { title: title(`(${value.size})`), items: () => this.members(value, kind, level), size: value.size };
      case "Date":
        return { base: prefixed(Number.isNaN(value.getTime()) ? "Invalid Date" : value.toISOString()) };
      case "RegExp":
        return { base: prefixed(RegExp.prototype.toString.call(value)) };
      case "Error":
        return { base: errorBase(value, name, keys, this.indent) };
      case "ArrayBuffer": {
        const [bytes, more] = [
          new Uint8Array(value.detached ? 0 : value).subarray(0, this.most),
          value.byteLength - this.most,
        ];
        const contents = `<${bytes.toHex().replace(/..(?!$)/g, "$& ")}${more > 0 ? ` ... ${counted(more, "more byte")}` : ""}>`;
        return {
          title: title(),
          items: () => [
            value.detached ? "(detached)" : `[Uint8Contents]: ${contents}`,
            `byteLength: ${value.byteLength}`,
          ],
        };
      }
      case "DataView":
        return {
          title: title(),
          items: () => ["byteLength", "byteOffset", "buffer"].map((key) => `${key}: ${this.inner(value[key], level)}`),
        };
      case "WeakRef":
        return { title: title(), items: () => [this.inner(value.deref(), level)] };
      case "WeakMap":
      case "WeakSet":
        return { title: title(), items: () => ["<items unknown>"] };
      case "Promise": // only the engine can see into these
        return { title: title(), items: () => ["<state unknown>"] };
      case "Object":
        if (tag === "Map Iterator" || tag === "Set Iterator")
          return { title: `[${tag}]`, items: () => ["<items unknown>"] };
        if (Object.prototype.toString.call(value) === "[object Arguments]") return { title: "[Arguments]", size: 0 };
        return { title: name === "Object" && !tag ? "" : title(), size: 0 };
      default:
        if (kind === "String") keys.splice(0, value.length);
        return { base: `[${kind}: ${this.show(BOXES[kind].prototype.valueOf.call(value), level)}]` };
    }
  }

  object(value, level) {
    const kind = kindOf(value);
    let name = classOf(value);
    if (name === "Iterator") name = "Object";
    let tag = value[Symbol.toStringTag];
    if (typeof tag !== "string" || isEnumerable(value, Symbol.toStringTag)) tag = "";
    const keys = ownKeys(value, kind, this.most);
    keys.push(...Object.getOwnPropertySymbols(value).filter((key) => isEnumerable(value, key)));
    const shape = this.shape(value, kind, name, tag, keys, level);
    const [open, close] = shape.isList ? "[]" : "{}";
    const opening = shape.title ? `${shape.title} ${open}` : open;
    if (!keys.length && shape.base !== undefined) return shape.base;
    if (!keys.length && shape.size === 0) return opening + close;
    if (level > this.depth) return name === null ? titleOf(name, tag, kind) : `[${titleOf(name, tag, kind)}]`;

    this.ancestors.push(value);
    this.lastLevel = level;
    let items = shape.items?.() ?? [];
    const properties = keys.map((key) => this.property(value, key, level));
    this.ancestors.pop();
    const order = typeof this.options.sorted === "function" ? this.options.sorted : undefined;
    if (this.options.sorted && shape.isList) properties.sort(order);
    items = items.concat(properties);
    if (this.options.sorted && !shape.isList) items.sort(order);

    const base = [this.references.has(value) && `<ref *${this.references.get(value)}>`, shape.base]
      .filter(Boolean)
      .join(" ");
    let rows = items;
    if (shape.isList && items.length > 6 && this.compact) {
      const areNumbers = items.every((_, at) => typeof value[at] === "number" || typeof value[at] === "bigint");
      rows = inColumns(items, this, items.length > this.most, areNumbers);
    }
    return enclose(
      base,
      opening,
      rows,
      close,
      this,
      rows.length === items.length && this.lastLevel - level < this.compact,
    );
  }
}

function inspect(value, given, depth) {
  const options = { ...inspect.defaultOptions, ...(typeof given === "object" ? given : { showHidden: given }) };
  if (depth !== undefined) options.depth = depth;
  const refused = options.compact === true ? "compact: true" : UNHONOURED.find((name) => options[name]);
  if (refused) throw internal.unsupported(`The inspect option ${refused}`);
  return new Inspection(options).show(value, 0);
}

internal.inspect = Object.assign(inspect, { custom: customInspect, defaultOptions: DEFAULTS });
