// Numbers, spans and times as text. Times are microseconds, and shown in UTC.

export const NONE = "–";
export const SECOND = 1e6;
export const DAY = 86400 * SECOND;

const formatter = (options) => {
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => (value == null || Number.isNaN(value) ? NONE : format(value).replace("-", "−"));
};

export const count = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
export const lift = formatter({ style: "percent", maximumFractionDigits: 1, signDisplay: "exceptZero" });
export const precise = formatter({ maximumSignificantDigits: 4 });
const [fine, coarse] = [3, 1].map((digits) =>
  formatter({ minimumFractionDigits: digits, maximumFractionDigits: digits }),
);
const scientific = formatter({ notation: "scientific", maximumSignificantDigits: 2 });

export const number = (value) =>
  (value && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e15) ? scientific : compact)(value);
export const figure = (value) => (Math.abs(value) < 10 ? fine : coarse)(value);
export const factor = (value) => `×${value.toFixed(value < 10 ? 2 : 1)}`;
export const plural = (n, noun, nouns = `${noun}s`) => `${count(n)} ${n === 1 ? noun : nouns}`;
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const range = ({ low, high }, format) =>
  low == null || high == null ? "no interval" : `${format(low)} to ${format(high)}`;
export const bytes = (size) => (size < 1e6 ? `${compact(size / 1e3)} kB` : `${compact(size / 1e6)} MB`);

const SPANS = [
  [31557600, "y", 2],
  [86400, "d", 2],
  [3600, "h", 2],
  [60, "min", 2],
  [1, "s", 1],
  [1e-3, "ms", 0],
];

export function duration(seconds, digits = 3) {
  if (seconds == null) return NONE;
  if (seconds === 0) return "0 s";
  const [size, unit] = SPANS.find(([size, , least]) => Math.abs(seconds) >= size * least);
  const value = seconds / size;
  return `${precise(Math.abs(value) < 100 ? Number(value.toPrecision(digits)) : Math.round(value))} ${unit}`;
}

/** For a column of spans, which reads best in one unit. */
export const durationsUpTo = (longest) => (seconds) =>
  longest < 120 ? `${coarse(seconds)} s` : `${coarse(seconds / 60)} min`;

/** As a player shows it. */
export function runtime(seconds) {
  const whole = Math.round(seconds);
  const two = (part) => String(Math.floor(part) % 60).padStart(2, "0");
  return whole < 3600
    ? `${Math.floor(whole / 60)}:${two(whole)}`
    : `${Math.floor(whole / 3600)}:${two(whole / 60)}:${two(whole)}`;
}

const dated = (options) => {
  const { format } = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...options });
  return (micros) => (Math.abs(micros) < 8e18 ? format(micros / 1000) : NONE);
};

export const day = dated({ day: "numeric", month: "short" });
export const date = dated({ dateStyle: "medium" });
export const minute = dated({ timeStyle: "short" });
export const second = dated({ timeStyle: "medium" });
export const moment = (micros) => `${date(micros)}, ${minute(micros)} UTC`;
export const parseTime = (iso) => Date.parse(iso) * 1000;

/** How to show a feature's numbers, going by its name. */
export const numberOf = (name) => (/seconds/.test(name) && !/_(sq|sqrt|norm)$/.test(name) ? duration : number);

export function featureValue(name, value) {
  if (value == null) return "missing";
  if (!Array.isArray(value)) return typeof value === "number" ? numberOf(name)(value) : String(value);
  if (!value.length) return "empty";
  return value.length <= 4 && typeof value[0] === "string" ? value.join(", ") : plural(value.length, "value");
}

/** The feature's own name, from `view:feature`. */
export const bare = (ref) => ref.slice(ref.indexOf(":") + 1);
