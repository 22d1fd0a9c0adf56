// The map's style and script. For the colour-blind, teams differ in lightness too, and every state has a pattern.

export const STYLE = `
:root { --t0: #0072b2; --t1: #e69f00; --t2: #117733; --t3: #56b4e9; --t4: #6b1745; --t5: #e3d62f; --others: #9aa3af; --free: #e6eaf0;
  --hatch: repeating-linear-gradient(135deg, #d55e00 0 1.5px, var(--free) 0 4px) }
@media (prefers-color-scheme: dark) { :root { --t0: #1f83c4; --t3: #7cc4ee; --t4: #ffd9ec; --t5: #f0e442; --others: #737d8b; --free: #2c333d } }
body { margin: 16px 20px } small { color: var(--soft); font-size: 12px; font-weight: 400 } :focus-visible { outline: 2px solid var(--ink); outline-offset: 1px }
main { display: flex; gap: 20px; align-items: flex-start; margin-top: 8px } #map { flex: 1; min-width: 0 } #map > h2:first-child, aside > h2:first-child { margin-top: 2px }
aside { flex: 0 0 360px; position: sticky; top: 48px; max-height: calc(100vh - 60px); overflow: auto; padding: 0 3px; font-size: 13px }
aside h2 { margin: 12px 0 4px } aside p { color: inherit } aside > button { display: block; width: 100% } aside > button small { display: inline-block } h3 { margin: 0; font-size: 13px } h4 { margin: 6px 0 0; font-size: 12px } ul { margin: 0; padding-left: 18px }
article { border-top: 1px solid var(--line); padding: 6px 0 }
button { font: inherit; color: inherit; text-align: left; border: 1px solid #0000; border-radius: 4px; background: none; padding: 1px 5px; cursor: pointer }
button:hover, article button { border-color: var(--line) } button[aria-pressed=true] { border-color: var(--ink) }
div.legend { display: flex; flex-wrap: wrap; gap: 2px 4px; margin-top: 3px; font-size: 13px } div.legend > span { margin: 0; padding: 2px 6px }
.key { width: 14px; height: 12px } .key.stranded { background: var(--hatch) }
.key.placed, .key.moved { background: radial-gradient(circle, var(--paper) 2px, #667080 2.8px) }
body:has(#map.dense) :is(.key.placed, .key.moved) { background: linear-gradient(var(--paper) 0 0) center / 100% 2px no-repeat var(--others) }
.key.cordoned, .node.cordoned { outline: 1.5px dashed var(--ink); outline-offset: 1px } .node:focus-visible { outline: 3px solid var(--ink); outline-offset: 1px }
.key.unready, .node.unready::after { --slash: #0000 calc(50% - 1px), var(--ink) 0 calc(50% + 1px), #0000 0;
  background: linear-gradient(to top right, var(--slash)), linear-gradient(to top left, var(--slash)) }
.node.unready { position: relative } .node.unready::after { content: ""; position: absolute; inset: 14px 0 0 } .dense .node.unready::after { top: 0 }
search { display: flex; gap: 10px; align-items: center; position: sticky; top: 0; z-index: 1; padding: 6px 0; background: var(--paper) }
input { font: inherit; width: 340px; max-width: 70%; padding: 3px 8px; border: 1px solid var(--soft); border-radius: 4px; background: none; color: inherit } ::placeholder { color: var(--soft) }
section { display: inline-flex; flex-wrap: wrap; align-content: flex-start; gap: 6px; vertical-align: top; border: 1px solid var(--line); border-radius: 6px; padding: 4px 8px 8px; margin: 0 4px 4px 0 } section section { margin: 0 }
section > header { flex: 0 0 100%; width: 0; line-height: 1.3 } header h3 { display: inline; margin-right: 4px } header small { display: inline-block; margin-right: 4px }
section:has(> .node) { max-width: 466px }
.node { width: 112px; font-size: 11px; scroll-margin: 60px } .node span { display: block; overflow: hidden; white-space: nowrap; text-overflow: ellipsis }
.node i { display: block; height: 16px; margin-top: 2px; border-radius: 2px; print-color-adjust: exact; forced-color-adjust: none;
  background: linear-gradient(270deg, var(--paper) 1px, #0000 0) 0 0 / calc((100% + 1px) / var(--cells, 1)),
    linear-gradient(90deg, var(--colours)), var(--hatch) }
.roomy .node i::after { content: ""; display: block; height: 100%; background: linear-gradient(90deg, var(--marks, #0000 0 0));
  mask: radial-gradient(circle, #000 2px, #0000 2.8px) 0 0 / calc(100% / var(--cells, 16)) }
.dense .node { width: 26px } .dense .node span { display: none } .dense .node i:only-of-type { height: 13px }
.dense .node i { height: 6px; margin-top: 1px; border-radius: 0; background: linear-gradient(90deg, var(--marks, #0000 0 0)) center / 100% 1px no-repeat, linear-gradient(90deg, var(--colours)), var(--hatch) }
.dense section:has(> .node) { gap: 3px; max-width: none } .dense section:has(> .node):not(:only-child) { width: 113px; padding: 3px 5px 5px }
.dense section:has(> .node) > header > * { display: block; margin: 0; font-size: 11px; overflow: hidden; white-space: nowrap; text-overflow: ellipsis }
.dense section:has(> .node) > header { height: 43px } .dim { opacity: .15 } .dim:focus { opacity: 1 }
#tip { position: fixed; z-index: 2; pointer-events: none; white-space: pre-line; max-width: 340px; padding: 6px 10px; font-size: 12px; border-radius: 4px; background: var(--ink); color: var(--paper) }
#tip:empty { visibility: hidden } #tip::first-line { font-weight: 600 }
@media (max-width: 760px) { main { flex-direction: column-reverse } aside { position: static; flex: none; max-height: 50vh } }`;

export const SCRIPT = `
const [map, tip, box, found] = ["map", "tip", "find", "found"].map((id) => document.getElementById(id));
const names = JSON.parse(map.dataset.names);
const nodes = [...map.querySelectorAll(".node")];
const keys = new Map(nodes.map((node) => [node, node.dataset.keys.split(" ")]));
let shown = nodes, chosen, current;

// One node is in the tab order, so that Tab passes the map in one step.
function makeCurrent(node) {
  if (!node) return;
  if (current) current.tabIndex = -1;
  (current = node).tabIndex = 0;
}
function only(test, button) {
  chosen?.setAttribute("aria-pressed", false);
  (chosen = button)?.setAttribute("aria-pressed", true);
  shown = nodes.filter((node) => !node.classList.toggle("dim", !!test && !test(node)));
  found.textContent = test ? shown.length + " of " + nodes.length + " nodes" : "";
  makeCurrent(shown[0]);
  if (test) shown[0]?.scrollIntoView({ block: "nearest" });
}
function describe(node) {
  if (!node) return void (tip.textContent = "");
  const named = (letter) => keys.get(node).flatMap((key) => (key[0] === letter && names[key]) || []);
  const [teams, workloads] = [named("t"), named("w")];
  const more = workloads.length > 12 ? "and " + (workloads.length - 12) + " more" : "";
  tip.textContent = [node.ariaLabel, teams.length && "Used by " + teams.join(", "), ...workloads.slice(0, 12), more].filter(Boolean).join("\\n");
  const { left, top, bottom } = node.getBoundingClientRect();
  tip.style.left = Math.max(0, Math.min(left, innerWidth - 370)) + "px";
  tip.style.top = (bottom + tip.offsetHeight + 8 > innerHeight ? Math.max(0, top - tip.offsetHeight - 6) : bottom + 6) + "px";
}
function neighbour(node, key) {
  const [index, domain] = [shown.indexOf(node), node.parentNode];
  if (key === "ArrowDown") return shown.find((other, at) => at > index && other.parentNode !== domain);
  if (key === "ArrowUp") return shown.findLast((other, at) => at < index && other.parentNode !== domain);
  return shown[{ ArrowRight: index + 1, ArrowLeft: index - 1, Home: 0, End: shown.length - 1 }[key]];
}

makeCurrent(nodes[0]);
for (const button of document.querySelectorAll("button")) button.onclick = () => {
  box.value = "";
  if (chosen === button) only();
  else only((node) => keys.get(node).includes(button.value), button);
};
box.oninput = () => {
  const text = box.value.trim().toLowerCase();
  const has = (name) => name.toLowerCase().includes(text);
  const hits = new Set(Object.keys(names).filter((key) => has(names[key])));
  const isIn = (domain) => !!domain.dataset.name && (has(domain.dataset.name) || isIn(domain.parentNode));
  only(text && ((node) => has(node.firstChild.textContent) || keys.get(node).some((key) => hits.has(key)) || isIn(node.parentNode)));
};
for (const event of ["mouseover", "focusin"]) addEventListener(event, ({ target }) => describe(target.closest?.(".node")));
addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const next = keys.has(target) ? neighbour(target, key) : target === box && key === "Enter" && shown[0];
  if (next) makeCurrent(next), next.scrollIntoView({ block: "nearest" }), next.focus();
  else if (key === "/" && target !== box) box.focus();
  else if (key === "Escape") (box.value = ""), only(), describe();
  else return;
  event.preventDefault();
});`;
