// Takes each step over every object of its kind, with no cache and no service, since it runs after an uninstall.
import PQueue from "p-queue";
import type { Write } from "../../controller/actions.js";
import { hasStatus, type KubeClient } from "../../kube/client.js";
import { apiKind, idOf, objectPath } from "../../kube/objects.js";
import { discover, list } from "../../kube/resources.js";
import { UnreachableError } from "../../model/errors.js";
import { type CleanUpOptions, type Step, stepsFor } from "./steps.js";

const CONNECTIONS = 16;
/** A controller that keeps making gated pods must not keep this running for ever. */
const MAX_PASSES = 8;

export interface CleanUpResult {
  readonly done: readonly string[];
  /** What had to be left, each with its reason. */
  readonly left: readonly string[];
}

export async function cleanUp(client: KubeClient, options: CleanUpOptions): Promise<CleanUpResult> {
  const [done, left] = [new Set<string>(), new Map<string, string>()];
  for (const step of stepsFor(options)) {
    for (let pass = 0, isSettled = false; !isSettled && pass < MAX_PASSES; pass++)
      isSettled = await takeStep(client, step, done, left);
  }
  return { done: [...done], left: [...left].map(([what, why]) => `${what}: ${why}`) };
}

/** Returns whether another pass would find nothing to write. */
async function takeStep(
  client: KubeClient,
  step: Step,
  done: Set<string>,
  left: Map<string, string>,
): Promise<boolean> {
  const { signal } = new AbortController();
  const needed: { name: string; write: Write | string }[] = [];
  try {
    const resource = await discover(client, step.kind, signal);
    if (!resource) return true;
    const kind = apiKind(resource.apiVersion, step.kind.name, step.kind.plural);
    await list(client, resource, signal, (items) => {
      for (const object of items) {
        const write = step.next(kind, object);
        if (write) needed.push({ name: `${kind.name} ${idOf(object)}`, write });
      }
    });
  } catch (error) {
    throw new UnreachableError(`cannot list ${step.kind.name}: ${(error as Error).message}`);
  }
  let isSettled = true;
  const carryOut = async ({ name, write }: (typeof needed)[number]): Promise<void> => {
    const what = `${name} ${step.remainder}`;
    if (typeof write === "string") return void left.set(what, write);
    try {
      await send(client, write);
      done.add(`${step.deed} ${name}`);
      left.delete(what);
    } catch (error) {
      if (hasStatus(error, 404)) left.delete(what);
      else left.set(what, (error as Error).message);
      // A refusal would only be repeated.
      if (hasStatus(error, 400, 403, 404, 422)) return;
    }
    isSettled = false;
  };
  const requests = new PQueue({ concurrency: CONNECTIONS });
  await Promise.all(needed.map((one) => requests.add(() => carryOut(one))));
  return isSettled;
}

function send(client: KubeClient, { type, kind, object, patch }: Write): Promise<unknown> {
  const { signal } = new AbortController();
  const [path, { uid, resourceVersion }] = [objectPath(kind, object.metadata), object.metadata];
  if (type === "delete") return client.request("DELETE", path, signal, { preconditions: { uid } });
  const metadata = { ...(patch?.["metadata"] as object | undefined), resourceVersion };
  return client.request("PATCH", type === "patch" ? path : `${path}/status`, signal, { ...patch, metadata });
}
