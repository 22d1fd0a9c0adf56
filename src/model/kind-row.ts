// How a workload kind is described, whether it is built in or configured.

/** The pods of one template. Paths are field names joined by dots, from the object or from each item of `each`. */
export interface RoleRow {
  /** With `each`, the path of the name. */
  readonly name: string;
  /** A list that has an item for each role of this sort. */
  readonly each?: string | undefined;
  readonly template: string;
  readonly count?: string | undefined;
  /** For an object that does not state the count; 1 by default. */
  readonly defaultCount?: number | undefined;
  /** The fewest of its pods with which the workload starts; all by default. */
  readonly minimum?: string | undefined;
  /** The label that has the role's name on its pods. Where releases differ, any one of these has it. */
  readonly roleLabels?: readonly string[] | undefined;
  readonly indexLabel?: string | undefined;
  /** Its pods are made only once the others run: always, or if the field has this value. */
  readonly late?: boolean | { readonly path: string; readonly equals: string } | undefined;
}

export interface KindRow {
  readonly group: string;
  readonly kind: string;
  readonly plural: string;
  /** The switch that makes its controller delete the pods, without counting a failure, until it is turned off. */
  readonly suspend?: string | undefined;
  /** The label that has the workload's name on its pods. Without one, the workload is their controller. */
  readonly nameLabel?: string | undefined;
  /** The fewest pods of all roles together: the first of these fields that is set. */
  readonly minimum?: readonly string[] | undefined;
  /** It makes no more pods once this field has one of these values, or once a final condition is true. */
  readonly finished?: { readonly path: string; readonly values: readonly string[] } | undefined;
  /** In rank order. */
  readonly roles: readonly RoleRow[];
}
