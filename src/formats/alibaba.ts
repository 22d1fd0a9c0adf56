// The node and pod lists of Alibaba's GPU trace (cluster-trace-gpu-v2023), as Kubernetes objects.
import { CsvError, parse } from "csv-parse/sync";
import { InputError } from "../model/errors.js";
import { GPU } from "../model/quantity.js";
import { GPU_FRACTION } from "./core/gpu-share.js";
import { within } from "./field.js";
import { textOf, toUtf8 } from "./text/encoding.js";

export const DURATION = "topofit.io/duration";
const MODEL = "nvidia.com/gpu.product";
/** The row that a spreadsheet adds to sum up the others. Left in, it would double the cluster or the work. */
const SUMMARY = /^((grand|sub)[ -]?)?(totals?|sum):?$/i;
const POD_SLOTS = 110;

type Row = Readonly<Record<string, string | undefined>>;

export function readAlibabaList(bytes: Buffer): object[] {
  const rows = tableIn(bytes, "cpu_milli");
  const objects = rows.map(({ row, line }) => within(`line ${line}`, () => ("sn" in row ? nodeOf(row) : podOf(row))));
  const [last, others] = [rows.at(-1), rows.slice(0, -1).map(({ row }) => row)];
  if (last && sumsUp(last.row, others))
    throw new InputError(`line ${last.line}: it is the sum of the rows above; remove any row of totals`);
  return objects;
}

/** The rows below the first line that names the column. */
export function tableIn(bytes: Buffer, column: string): { row: Row; line: number }[] {
  const utf8 = toUtf8(bytes);
  const text = textOf(utf8, 0, utf8.length, "it").replace(/\r\n?/g, "\n");
  // A spreadsheet may put a title, or its choice of separator, above the header.
  const header = new RegExp(`^.*${column}.*$`, "im").exec(text);
  if (!header) throw new InputError(`expected UTF-8 text with a header that has the column ${column}`);
  const linesAbove = text.slice(0, header.index).split("\n").length - 1;
  const delimiter = [",", ";", "\t", "|"].find((mark) => header[0].includes(mark)) ?? ",";
  const rows = rowsOf(text.slice(header.index), delimiter, linesAbove);
  return rows.map(({ record, info }) => ({ row: record, line: linesAbove + info.lines }));
}

/** A row of totals may be labelled in any language. Its name is then no Kubernetes name, and its amounts are sums. */
function sumsUp(row: Row, others: readonly Row[]): boolean {
  const isSum = (column: string): boolean =>
    count(row, column) === others.reduce((sum, other) => sum + count(other, column), 0);
  return (
    others.length > 1 && /[^a-z0-9.-]/.test(row["sn"] ?? row["name"] ?? "") && isSum("cpu_milli") && isSum("memory_mib")
  );
}

function rowsOf(text: string, delimiter: string, linesAbove: number): { record: Row; info: { lines: number } }[] {
  const columns = (names: string[]): string[] => {
    const own = names.map((name) => name.trim().toLowerCase());
    const twice = own.find((name, index) => name && own.indexOf(name) < index);
    if (twice) throw new InputError(`the column ${twice} is there twice`);
    return own;
  };
  try {
    return parse(text, {
      delimiter,
      columns,
      info: true,
      trim: true,
      skip_empty_lines: true,
      skip_records_with_empty_values: true,
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw new InputError(error.message.replace(/line (\d+)/, (_, line: string) => `line ${linesAbove + Number(line)}`));
  }
}

function nodeOf(row: Row): object {
  const allocatable = { ...amountsOf(row), [GPU]: count(row, "gpu"), pods: POD_SLOTS };
  const metadata = { name: name(row, "sn"), labels: row["model"] ? { [MODEL]: row["model"] } : {} };
  return { apiVersion: "v1", kind: "Node", metadata, status: { allocatable } };
}

function podOf(row: Row): object {
  const [gpus, milli] = [count(row, "num_gpu"), count(row, "gpu_milli")];
  if (gpus > 0 && (milli === 0 || milli > 1000 || (gpus > 1 && milli < 1000)))
    throw new InputError(`gpu_milli: expected 1000, or with one GPU from 1 to 1000, found ${milli}`);
  const isShare = gpus === 1 && milli < 1000;
  const [created, scheduled, deleted] = ["creation", "scheduled", "deletion"].map((event) =>
    row[`${event}_time`] ? count(row, `${event}_time`) : undefined,
  );
  const annotations = {
    ...(isShare && { [GPU_FRACTION]: String(milli / 1000) }),
    ...(deleted !== undefined && { [DURATION]: `${Math.max(0, deleted - (scheduled ?? created ?? 0))}s` }),
  };
  const values =
    row["gpu_spec"]
      ?.split("|")
      .map((model) => model.trim())
      .filter(Boolean) ?? [];
  const nodeSelectorTerms = [{ matchExpressions: [{ key: MODEL, operator: "In", values }] }];
  const spec = {
    containers: [
      { name: "main", resources: { requests: { ...amountsOf(row), ...(gpus > 0 && !isShare && { [GPU]: gpus }) } } },
    ],
    ...(values.length > 0 && {
      affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
    }),
  };
  const creationTimestamp = created === undefined ? undefined : new Date(1000 * created).toISOString();
  return { apiVersion: "v1", kind: "Pod", metadata: { name: name(row, "name"), annotations, creationTimestamp }, spec };
}

function amountsOf(row: Row): object {
  return { cpu: `${count(row, "cpu_milli")}m`, memory: `${count(row, "memory_mib")}Mi` };
}

export function name(row: Row, column: string): string {
  const text = row[column];
  if (!text) throw new InputError(`${column}: missing; expected a name`);
  if (SUMMARY.test(text))
    throw new InputError(`${column}: expected a name, found "${text.slice(0, 40)}"; remove any row of totals`);
  return text;
}

/** `12.000` is twelve in one country and twelve thousand in another, so separators are refused. */
export function count(row: Row, column: string): number {
  const text = row[column];
  if (text === undefined) throw new InputError(`the column ${column} is missing`);
  if (/^\d{1,11}([.,]0{1,2})?$/.test(text)) return parseInt(text);
  if (/^\d(\.\d+)?e\+?(0?\d|10)$/i.test(text) && Number.isInteger(Number(text))) return Number(text);
  throw new InputError(`${column}: expected a whole number without separators, found "${text.slice(0, 40)}"`);
}
