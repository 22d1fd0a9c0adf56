import { Kernel, type Task } from "./instance.js";

const kernel = new Kernel();

export default function solve(task: Task): Float64Array {
  return kernel.solve(task);
}

export function ready(): void {}
