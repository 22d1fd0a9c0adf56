const UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
const MAX_DURATION_MS = 24 * 3_600_000;

export const DURATION_FORM = "a duration such as 500ms, 30s or 2m, of at most a day";

/** In milliseconds; undefined if the text is not one. */
export function parseDuration(text: string, mostMs = MAX_DURATION_MS): number | undefined {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?)(ms|s|m|h)$/.exec(text) ?? [];
  const duration = Number(amount) * (UNITS[unit] ?? NaN);
  return duration <= mostMs ? duration : undefined;
}
