// Which language the interface speaks, and how it writes numbers and dates.

import { STRINGS } from "./strings.js";

const CHOICE = "ltr.language";
const TAGS = { en: "en", zh: "zh-Hans" };

const wanted = [localStorage.getItem(CHOICE) ?? "", ...navigator.languages].map((tag) => tag.split("-")[0]);
let language = wanted.find((each) => Object.hasOwn(TAGS, each)) ?? "en";

const other = () => (language === "en" ? "zh" : "en");

export function t(name, ...values) {
  const text = STRINGS[language][name];
  return typeof text === "function" ? text(...values) : text;
}

export const inLanguage = (texts) => texts[language];
export const rankerName = (ranker) => t("rankers")[ranker] ?? ranker;
export const whole = (number) => Math.round(number).toLocaleString(TAGS[language]);
export const money = (number) =>
  number.toLocaleString(TAGS[language], { minimumFractionDigits: Number.isInteger(number) ? 0 : 2 });
export const percent = (share) =>
  share == null ? "–" : share.toLocaleString(TAGS[language], { style: "percent", maximumFractionDigits: 1 });
export const moment = (time) =>
  new Date(time).toLocaleString(TAGS[language], { dateStyle: "medium", timeStyle: "short" });

/** Three digits are enough to read a score by. */
export const brief = (number) =>
  Math.abs(number) >= 100 ? whole(number) : number.toLocaleString(TAGS[language], { maximumSignificantDigits: 3 });

export function switchLanguage() {
  language = other();
  localStorage.setItem(CHOICE, language);
}

/** Words the parts of index.html that name a string. */
export function translatePage() {
  const each = (name, apply) =>
    document.querySelectorAll(`[data-${name}]`).forEach((element) => apply(element, t(element.dataset[name])));
  each("text", (element, text) => (element.textContent = text));
  each("label", (element, text) => element.setAttribute("aria-label", text));
  each("placeholder", (element, text) => (element.placeholder = text));
  document.documentElement.lang = TAGS[language];
  document.getElementById("language").lang = TAGS[other()];
}
