#!/usr/bin/env node
// kubectl runs this to complete the words after `kubectl topofit`.
import { COMPLETE } from "./completion.js";
import { run } from "./program.js";

await run("kubectl topofit", [COMPLETE, ...process.argv.slice(2)]);
