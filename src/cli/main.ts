#!/usr/bin/env node
import { run } from "./program.js";

await run("topofit", process.argv.slice(2));
