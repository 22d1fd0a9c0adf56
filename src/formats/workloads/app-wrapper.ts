// An AppWrapper is one gang of all its components' pods.
import { at } from "../../model/collections.js";
import { constrain, group } from "../../model/gang.js";
import { readPodTemplate, type Template } from "../core/pod.js";
import type { Field } from "../field.js";
import { annotatedConstraint } from "../gangs/format.js";
import { type Meta, readMeta } from "../meta.js";
import { COMPONENT_KINDS } from "./components.js";
import { type Expansion, findWorkload, type ImpliedGang, type Workload, type WorkloadKind } from "./expansion.js";
import { workloadGroup } from "./pod-sets.js";
import { hasEnded } from "./roles.js";
import { fieldAt } from "./table.js";

export const APP_WRAPPER_LABEL = "workload.codeflare.dev/appwrapper";
const FINISHED = { path: "status.phase", values: ["Succeeded", "Failed"] };

/** Pods of a kind that is not read, as the component's `podSets` locate them. */
interface Declared {
  readonly name: string;
  /** A bare pod has the very name. */
  readonly isBare: boolean;
  readonly template: Template;
  readonly count: number;
}

interface AppWrapper extends Workload {
  /** `kind` is an index into `COMPONENT_KINDS`. */
  readonly known: readonly { readonly kind: number; readonly workload: Workload }[];
  readonly declared: readonly Declared[];
}

export const appWrapperKind: WorkloadKind<AppWrapper> = {
  group: "workload.codeflare.dev",
  name: "AppWrapper",
  namespaced: true,
  optional: true,
  read(object, meta) {
    const spec = object.get("spec");
    const [known, declared] = [[] as AppWrapper["known"][number][], [] as Declared[]];
    for (const component of hasEnded({ finished: FINISHED }, object) ? [] : spec.get("components").items()) {
      const template = component.get("template");
      const [apiVersion, name] = [template.get("apiVersion").name(), template.get("kind").name()];
      const kind = COMPONENT_KINDS.findIndex((one) => one.name === name && apiVersion.startsWith(`${one.group}/`));
      const own = readMeta(template, true, meta.position, meta.namespace);
      // Whatever a component says, it is made in the wrapper's namespace and in the wrapper's turn.
      const inherited = { ...meta, id: `${meta.namespace}/${own.name}`, name: own.name, annotations: own.annotations };
      const labels = { ...own.labels, ...meta.labels };
      if (kind >= 0) known.push({ kind, workload: at(COMPONENT_KINDS, kind).read(template, { ...inherited, labels }) });
      else declared.push(...readDeclared(component, own.name, name === "Pod"));
    }
    const size = declared.reduce((sum, { count }) => sum + count, 0);
    return { meta, known, declared, size, isSuspended: spec.get("suspend").flag() };
  },
  expand({ meta, known, declared }, expansion) {
    const parts = known.flatMap(({ kind: index, workload }) => {
      const kind = at(COMPONENT_KINDS, index);
      const made = meta.uid === undefined ? undefined : findWorkload(expansion.context.store, kind, workload.meta.id);
      return expansion.expand(kind, { ...(made ?? workload), isWrapped: true });
    });
    if (declared.length > 0) parts.push(gangOfDeclared(meta, declared, expansion));
    const build = (): ReturnType<ImpliedGang["build"]> => {
      const whole = group(meta.id, { children: parts.map((part) => part.build().root) });
      return { id: meta.id, root: constrain(whole, annotatedConstraint(meta.annotations)) };
    };
    return [{ id: meta.id, members: parts.flatMap(({ members }) => members), build }];
  },
};

function readDeclared(component: Field, name: string, isBare: boolean): Declared[] {
  if (isBare) return [{ name, isBare, template: readPodTemplate(component.get("template")), count: 1 }];
  const sets = component.get("podSets").items();
  return sets.map((set, index) => ({
    name: sets.length > 1 ? `${name}-${index}` : name,
    isBare,
    template: readPodTemplate(fieldAt(component, set.get("path").name())),
    count: set.get("replicas").optionalInteger() ?? 1,
  }));
}

/** Nothing on a pod says which pod set it is of, so the pods that exist are dealt out by their names and labels. */
function gangOfDeclared(meta: Meta, declared: readonly Declared[], expansion: Expansion): ImpliedGang {
  let rest = expansion
    .labelled(meta.namespace, APP_WRAPPER_LABEL, meta.name)
    .filter((pod) => !expansion.adopted.has(pod));
  const sets = declared
    .toSorted((a, b) => Number(b.isBare) - Number(a.isBare))
    .map(({ name, isBare, template, count }, place) => {
      const labels = Object.entries(template.labels);
      const alike = rest.filter((pod) =>
        isBare ? pod.id === `${meta.namespace}/${name}` : labels.every(([key, value]) => pod.labels[key] === value),
      );
      const existing = new Set(place === declared.length - 1 ? alike : alike.slice(0, count));
      rest = rest.filter((pod) => !existing.has(pod));
      const filled = expansion.fill({
        workload: meta,
        kind: appWrapperKind.name,
        count,
        existing: [...existing],
        describe: (index) => ({
          name: isBare ? name : `${name}-${index}`,
          template,
          labels: { [APP_WRAPPER_LABEL]: meta.name },
        }),
      });
      return { ...filled, name, annotations: template.annotations };
    });
  const build = (): ReturnType<ImpliedGang["build"]> => ({
    id: meta.id,
    root: workloadGroup(meta.id, {}, sets, expansion.context.store),
  });
  return { id: meta.id, members: sets.flatMap(({ members }) => members), build };
}
