#!/usr/bin/env node
// kubectl runs this for `kubectl topofit`.
import { run } from "./program.js";

await run("kubectl topofit", process.argv.slice(2));
