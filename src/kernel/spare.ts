// Starting a kernel costs more than most trials on it, so the trials on one view share one.
import { getOrCreate } from "../model/collections.js";
import { Kernel } from "./instance.js";

const spares = new WeakMap<object, Kernel>();

/** For questions about this view that keep their answers. Only one series of them may be under way at a time. */
export function spareFor(view: object): () => Kernel {
  return () => getOrCreate(spares, view, () => new Kernel());
}
