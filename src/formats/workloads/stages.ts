// Which of a workload's roles never run together, because some wait for others to end.

export interface Dependency {
  readonly name: string;
  /** The other role must have ended, and not only be ready. */
  readonly mustEnd: boolean;
}

interface Staged {
  readonly name: string;
  readonly dependsOn: readonly Dependency[];
  /** Empty once it has ended. */
  readonly members: readonly unknown[];
}

/** The sets of ancestors grow with the square of this. */
const MAX_ROLES = 64;

/**
 * Stage 0 has the roles for whose end all later ones wait. A role that may run beside those of a later stage is left
 * out. Roles come after those that they depend on.
 */
export function stagesOf<T extends Staged>(roles: readonly T[]): Map<T, number> {
  const stages = new Map<T, number>();
  if (roles.length > MAX_ROLES) return stages;
  const known = new Map<string, { role: T; stage: number; awaits: Set<T> }>();
  for (const role of roles) {
    const own = { role, stage: 0, awaits: new Set<T>() };
    for (const { name, mustEnd } of role.dependsOn) {
      const other = known.get(name);
      if (!other) continue;
      const isAwaited = mustEnd && other.role.members.length > 0;
      own.stage = Math.max(own.stage, other.stage + Number(isAwaited));
      for (const earlier of [...other.awaits, ...(isAwaited ? [other.role] : [])]) own.awaits.add(earlier);
    }
    known.set(role.name, own);
  }
  const later = [...known.values()].filter(({ stage }) => stage > 0);
  for (const { role, stage } of later.length > 0 ? known.values() : [])
    if (stage > 0 || later.every(({ awaits }) => awaits.has(role))) stages.set(role, stage);
  return stages;
}
