
"use strict";
const PAGE = 200;
const findings = [...document.querySelectorAll(".finding")];
const menus = [...document.querySelectorAll("nav select")];
const [search, counter, more] = ["search", "count", "more"].map((id) => document.getElementById(id));
const controls = [search, ...menus];
let limit = PAGE;

// All that a finding shows, with its path, but for the footer, which reads alike in each.
const texts = new Map();
function textOf(finding) {
  if (!texts.has(finding)) {
    const parts = [...finding.children].filter((part) => !part.matches("footer"));
    texts.set(finding, parts.map((part) => part.textContent).join(" ").toLowerCase());
  }
  return texts.get(finding);
}

function filter(most = limit) {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = menus.filter((menu) => menu.selectedIndex > 0).map((menu) => [menu.id, menu.value]);
  let matches = 0;
  for (const finding of findings) {
    const text = words.length ? textOf(finding) : "";
    const match = chosen.every(([key, value]) => finding.dataset[key] === value) && words.every((w) => text.includes(w));
    finding.hidden = !match || ++matches > most;
  }
  counter.textContent = `${matches} of ${findings.length}`;
  more.hidden = matches <= limit;
  more.textContent = `Show more (${matches - limit} left)`;
}

// The choices belong to the history's entry, so that Back and a reload bring the list back with them.
function change(shown) {
  limit = shown;
  filter();
  history.replaceState({ limit, values: controls.map((control) => control.value) }, "");
}

function restore() {
  history.state?.values?.forEach((value, index) => { controls[index].value = value; });
  limit = history.state?.limit ?? limit;
  filter();
}

function shape(parent, name, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return parent.appendChild(element);
}

// Joins the steps in the margin, in the order that they run. A step back up the page takes the outer lane.
function draw(path) {
  path.querySelector("svg")?.remove();
  const top = path.getBoundingClientRect().top;
  const steps = [...path.querySelectorAll(".label b")].sort((a, b) => a.textContent - b.textContent);
  const points = steps.map((step) => step.getBoundingClientRect()).map((box) => box.top + box.height / 2 - top);
  const svg = shape(path, "svg", { "aria-hidden": "true" });
  points.slice(1).forEach((to, index) => {
    const from = points[index];
    const line = to > from ? `M22 ${from}V${to - 5}m-4 -5l4 5l4 -5` : `M22 ${from}H9V${to}H17m-4 -4l4 4l-4 4`;
    shape(svg, "path", { d: line });
  });
  points.forEach((y, index) => {
    shape(svg, "circle", { cx: 22, cy: y, r: 4, class: index === points.length - 1 ? "fault" : "" });
  });
}

function follow() {
  const target = document.getElementById(location.hash.slice(1));
  if (!target?.matches(".finding")) return;
  target.hidden = false;
  target.open = true;
  target.scrollIntoView();
}

if (findings.length) {
  const sizes = new ResizeObserver((changes) => changes.forEach((change) => draw(change.target)));
  const watch = (finding) => {
    const path = finding.querySelector(".path");
    draw(path);
    sizes.observe(path);
  };
  const nav = document.querySelector("nav");
  nav.hidden = false;
  const measure = () => document.documentElement.style.setProperty("--nav", `${nav.offsetHeight}px`);
  new ResizeObserver(measure).observe(nav);
  nav.addEventListener("input", () => {
    change(PAGE);
    const list = document.querySelector("main");
    if (list.getBoundingClientRect().top < nav.offsetHeight) list.scrollIntoView();
  });
  more.addEventListener("click", () => change(limit + PAGE));
  let folded = [];
  addEventListener("beforeprint", () => {
    filter(Infinity);
    folded = findings.filter((finding) => !finding.hidden && !finding.open);
    folded.forEach((finding) => { finding.open = true; });
  });
  addEventListener("afterprint", () => {
    folded.forEach((finding) => { finding.open = false; });
    filter();
  });
  addEventListener("popstate", restore);
  document.addEventListener("toggle", ({ target }) => target.matches(".finding[open]") && watch(target), true);
  addEventListener("hashchange", () => { change(limit); follow(); });
  restore();
  measure();
  follow();
  findings.filter((finding) => finding.open).forEach(watch);
}
