// QuickJS's locale methods ignore their arguments, and format and sort unlike Node's.
// These give Node's answer for en-US, and refuse what would take Intl.

const { install, outOfRange, unsupported } = internal;

const ANY = () => true;
const oneOf =
  (...allowed) =>
  (value) =>
    allowed.includes(value);

function checked(method, locales, options = {}, accepted = {}) {
  const locale = Array.isArray(locales) ? locales[0] : locales;
  if (locale !== undefined && !/^(en|en-us|default)$/i.test(locale)) throw unsupported(`${method} for ${locale}`);
  for (const key in options) {
    const value = options[key];
    if (value !== undefined && !accepted[key]?.(value)) throw unsupported(`${method} with ${key}: ${value}`);
  }
  return options;
}

const NUMBER_OPTIONS = {
  style: oneOf("decimal", "percent", "currency"),
  currency: oneOf("USD"),
  useGrouping: oneOf(true, false),
  minimumFractionDigits: ANY,
  maximumFractionDigits: ANY,
};

function placesOf({ style, minimumFractionDigits: least, maximumFractionDigits: most }) {
  const [usualLeast, usualMost] = { currency: [2, 2], percent: [0, 0] }[style] ?? [0, 3];
  least ??= Math.min(usualLeast, most ?? usualLeast);
  most ??= Math.max(usualMost, least);
  if (!(least >= 0 && least <= most && most <= 20)) throw outOfRange("fractionDigits", "0 to 20", [least, most]);
  return [Math.floor(least), Math.floor(most)];
}

// As ICU does, this rounds the shortest decimal form, so 1.005 gives 1.01.
function scaled(number, places) {
  const [, whole, fraction = "", exponent = 0] = /(\d+)(?:\.(\d+))?(?:e(.+))?/.exec(number);
  const [digits, shift] = [BigInt(whole + fraction), places + Number(exponent) - fraction.length];
  const unit = 10n ** BigInt(Math.abs(shift));
  return shift >= 0 ? digits * unit : (digits + unit / 2n) / unit;
}

function formatNumber(number, locales, given) {
  const options = checked("toLocaleString", locales, given, NUMBER_OPTIONS);
  const [isMoney, isPercent] = [options.style === "currency", options.style === "percent"];
  if (isMoney && !options.currency) throw new TypeError("Currency code is required with currency style.");
  const [least, most] = placesOf(options);
  let text = Number.isNaN(number) ? "NaN" : "∞";
  if (typeof number === "bigint" || Number.isFinite(number)) {
    const digits = String(scaled(number, most + (isPercent ? 2 : 0))).padStart(most + 1, "0");
    const whole = digits.slice(0, digits.length - most);
    const fraction = digits.slice(whole.length).replace(/0+$/, "").padEnd(least, "0");
    text = options.useGrouping === false ? whole : whole.replace(/\B(?=(\d{3})+$)/g, ",");
    if (fraction) text += `.${fraction}`;
  }
  return `${number < 0 || Object.is(number, -0) ? "-" : ""}${isMoney ? "$" : ""}${text}${isPercent ? "%" : ""}`;
}

for (const { prototype } of [Number, BigInt]) {
  const { valueOf } = prototype;
  install(prototype, {
    toLocaleString(locales, options) {
      return formatNumber(valueOf.call(this), locales, options);
    },
  });
}

install(Array.prototype, {
  toLocaleString(locales, options) {
    return Array.from(this, (item) => item?.toLocaleString(locales, options)).join();
  },
});

for (const method of ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]) {
  const padded = Date.prototype[method];
  install(Date.prototype, {
    [method](locales, options) {
      checked(method, locales, options, { timeZone: oneOf("UTC") });
      return padded.call(this).replace(/(?<![\d:])0+(?=\d)/g, "");
    },
  });
}

for (const method of ["toLocaleLowerCase", "toLocaleUpperCase"]) {
  const plain = String.prototype[method];
  install(String.prototype, {
    [method](locales) {
      checked(method, locales);
      return plain.call(this);
    },
  });
}

// The order of ICU's root collation. Other characters follow by code point, which is right for the basic Greek and
// Russian alphabets.
const ORDER = "\t\n\v\f\r _-–—,;:!¡?¿.·'\"«»()[]{}§¶@*/\\&#%•`^°©®+±÷×<=>|~¢$£¥€0123456789abcdefghijklmnopqrstuvwxyzþ";
const ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304\u0335";
const SPELT_OUT = { ß: "s\u036fs", æ: "a\u036fe", œ: "o\u036fe", ø: "o\u0338", ł: "l\u0335", đ: "d\u0335" };
const RANKS = new Map(Array.from(ORDER, (character, index) => [character, String.fromCharCode(2 + index)]));
const LEVELS = { base: [0], accent: [0, 1], case: [0, 2], variant: [0, 1, 2] };
const COMPARE_OPTIONS = { numeric: ANY, sensitivity: oneOf(...Object.keys(LEVELS)), usage: oneOf("sort") };
const PIECES = [/[^]/gu, /\d+|[^]/gu];
const MOST_REMEMBERED = 4 << 20; // a sort asks about each string many times
const remembered = [new Map(), new Map()];
let rememberedSize = 0;

// What decides between two strings, in turn: their letters, their accents, and their cases.
function sortKeys(text, numeric) {
  const [letters, accents, cases] = [[], [], []];
  const apart = text.normalize("NFD").replace(/[ßæœøłđÆŒØŁĐ]/g, (letter) => {
    return SPELT_OUT[letter] ?? SPELT_OUT[letter.toLowerCase()].toUpperCase();
  });
  for (const piece of apart.match(PIECES[numeric]) ?? []) {
    const lower = piece.toLowerCase();
    if (numeric && piece[0] >= "0" && piece[0] <= "9") {
      const digits = piece.replace(/^0+/, "");
      letters.push(RANKS.get("0"), String.fromCharCode(digits.length), digits);
    } else if (piece >= "\u0300" && piece <= "\u036f") {
      accents.push(ACCENTS.includes(piece) ? String.fromCharCode(3 + ACCENTS.indexOf(piece)) : piece);
      continue;
    } else {
      letters.push(RANKS.get(lower) ?? `\uffff${lower}`);
    }
    accents.push("\x02");
    cases.push(lower === piece ? "a" : "b");
  }
  return [letters.join(""), accents.join(""), cases.join("")];
}

function rememberedKeys(text, numeric) {
  let keys = remembered[numeric].get(text);
  if (keys) return keys;
  if ((rememberedSize += text.length + 32) > MOST_REMEMBERED) {
    for (const known of remembered) known.clear();
    rememberedSize = 0;
  }
  remembered[numeric].set(text, (keys = sortKeys(text, numeric)));
  return keys;
}

install(String.prototype, {
  localeCompare(other, locales, options) {
    if (locales !== undefined || options !== undefined) checked("localeCompare", locales, options, COMPARE_OPTIONS);
    const numeric = options?.numeric ? 1 : 0;
    const ours = rememberedKeys(`${this}`, numeric);
    const theirs = rememberedKeys(`${other}`, numeric);
    if (ours[0] !== theirs[0]) return ours[0] < theirs[0] ? -1 : 1;
    const level = LEVELS[options?.sensitivity ?? "variant"].find((at) => ours[at] !== theirs[at]);
    return level === undefined ? 0 : ours[level] < theirs[level] ? -1 : 1;
  },
});
