// Numbers as text.
"use strict";

const count = (number) => number.toLocaleString("en-US");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const figure = (number, digits = 7) =>
  number == null ? "–" : String(Number(number.toPrecision(digits)));
const percent = (share) => `${(100 * share).toFixed(Math.abs(share) < 0.1 ? 1 : 0)}%`;
const compact = new Intl.NumberFormat("en-US", { notation: "compact" }).format;

function signed(number) {
  const isTiny = number !== 0 && Math.abs(number) < 1e-3;
  return (number > 0 ? "+" : "") + (isTiny ? number.toExponential(1) : figure(number, 3));
}

function dollars(amount) {
  const digits = amount > 0 && amount < 1 ? 4 : 2;
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return `$${amount.toLocaleString("en-US", options)}`;
}

function duration(seconds) {
  if (seconds < 59.5) return `${figure(seconds, 2)} s`;
  const whole = Math.round(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return hours ? `${hours} h ${minutes} min` : `${minutes} min ${whole % 60} s`;
}

function bytes(size) {
  if (size < 1000) return `${size} B`;
  return size < 1e6 ? `${figure(size / 1e3, 3)} kB` : `${figure(size / 1e6, 3)} MB`;
}

/** Any JSON value. */
function valueText(value) {
  if (typeof value === "number") return Number.isInteger(value) ? String(value) : figure(value);
  return typeof value === "string" ? value : JSON.stringify(value, null, 1);
}
