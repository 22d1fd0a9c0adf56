import { type Logger, pino } from "pino";

export function createLog(level: string): Logger {
  return pino(
    { level, formatters: { level: (level) => ({ level }) }, timestamp: pino.stdTimeFunctions.isoTime },
    process.stderr,
  );
}
