// The report of `simulate`.
import { at } from "../model/collections.js";
import { CURVE_STEPS, type Simulation } from "../queries/simulate/results.js";
import { allocationRows, sizeRows, teamRows } from "../queries/simulate/tables.js";
import { colourOf, html, legendOf, type Markup, page, tableOf } from "./page.js";

const [WIDTH, HEIGHT, LEFT, BOTTOM, MARGIN] = [560, 300, 44, 40, 16];
const TICKS = [0, 0.25, 0.5, 0.75, 1];

export function simulationReport(simulation: Simulation): string {
  const { mode, gpus, span, strategies } = simulation;
  const axis = mode === "fill" ? { name: "GPUs asked for (%)", end: span } : { name: "Hours", end: span / 3600 };
  const base = at(strategies, 0);
  const curves = strategies.map(({ curve }) => curve);
  // The curves differ by a few percent, which is hard to see between 0 and 100.
  const gains = curves.map((curve) => curve.map((percent, step) => ((percent - at(base.curve, step)) * gpus) / 100));
  const reach = 4 * Math.max(1, Math.ceil(Math.max(...gains.flat().map(Math.abs)) / 4));
  return page(
    "topofit simulate",
    html`<h1>${mode === "fill" ? "Filling" : "Replaying a trace on"} ${gpus} GPUs</h1>
      <p>Seeds averaged: ${base.allocatedBySeed.length}</p>
      ${legendOf(strategies.map(({ strategy }, index) => [strategy, colourOf(index)]))}
      <div style="display:flex;flex-wrap:wrap;gap:24px">
        ${chart("GPUs allocated (%)", curves, [0, 100], axis)}
        ${strategies.length > 1 && chart(`GPUs gained over ${base.strategy}`, gains, [-reach, reach], axis)}
      </div>
      ${tableOf(allocationRows(simulation))} ${tableOf(sizeRows(simulation))}
      ${simulation.strategies.some(({ teams }) => teams) ? tableOf(teamRows(simulation)) : ""}`,
  );
}

function chart(
  title: string,
  curves: readonly (readonly number[])[],
  [least, most]: [number, number],
  axis: { name: string; end: number },
): Markup {
  const x = (share: number): string => (LEFT + share * (WIDTH - LEFT - MARGIN)).toFixed(1);
  const y = (share: number): string => (HEIGHT - BOTTOM - share * (HEIGHT - BOTTOM - MARGIN)).toFixed(1);
  const pointsOf = (curve: readonly number[]): string =>
    curve.map((value, step) => `${x(step / CURVE_STEPS)},${y((value - least) / (most - least))}`).join(" ");
  const ticks = TICKS.map(
    (share) => html`<path d="M${x(0)} ${y(share)}H${x(1)}" stroke="var(--line)"></path>
      <text x="${LEFT - 6}" y="${y(share)}" dy="4" text-anchor="end">${least + share * (most - least)}</text>
      <text x="${x(share)}" y="${HEIGHT - BOTTOM + 16}" text-anchor="middle">${Number((share * axis.end).toPrecision(4))}</text>`,
  );
  const lines = curves.map(
    (curve, index) =>
      html`<polyline points="${pointsOf(curve)}" fill="none" stroke="${colourOf(index)}" stroke-width="2"></polyline>`,
  );
  return html`<div>
    <h2>${title}</h2>
    <svg role="img" aria-label="${title}" width="${WIDTH}" height="${HEIGHT}" font-size="12" fill="var(--soft)">
      ${ticks}${lines}<text x="${x(0.5)}" y="${HEIGHT - 4}" text-anchor="middle">${axis.name}</text>
    </svg>
  </div>`;
}
