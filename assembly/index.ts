// The kernel's entry points. The host writes a tape of commands, runs it, and reads the tape of answers.
import { Op } from "../src/kernel/codes";
import { cache } from "./cache";
import { cluster } from "./cluster";
import { columns } from "./columns";
import { devices } from "./devices/admission";
import { readClaim } from "./devices/claim";
import { readLayout } from "./devices/layout";
import { forgetDevices, readNodeDevices, stocks } from "./devices/stock";
import { fillNodes } from "./fill";
import { mix } from "./fragmentation/mix";
import { budget } from "./gang/budget";
import { placeGang } from "./gang/place";
import { readHierarchy } from "./hierarchy";
import { reportProgress } from "./host";
import { inspectGang } from "./inspect";
import { readNodeLoad, readShapeLoad } from "./load";
import { placePod, rankNodes } from "./lone";
import { followOrders } from "./orders";
import { keepCounters, readCounter, readDomainMap, readRules, revertCounters, uncount } from "./rules";
import { settings } from "./settings";
import { readAllowed, readFilter, readShape } from "./shape";
import { input, output } from "./support/tape";
import { admitInOrder, vacate, writeSlots } from "./vacate";

const PROGRESS_INTERVAL = 64;
let done = 0;

/** Returns the address at which to write a tape of this many numbers. */
export function reserveInput(count: i32): usize {
  return input.reserve(count);
}

/** Returns the length of the answer. */
export function run(count: i32): i32 {
  output.length = input.position = done = 0;
  while (input.position < count) execute(input.int());
  assert(input.position == count, "a command reads past the end of the tape");
  return output.length;
}

export function outputAddress(): usize {
  return changetype<usize>(output.numbers);
}

let wasPlaced = false;

function execute(op: Op): void {
  switch (op) {
    case Op.Cluster:
      cluster.read();
      forgetDevices();
      devices.forget();
      columns.reset();
      cache.reset();
      mix.clear();
      break;
    case Op.Renumber:
      cluster.renumber();
      columns.reset();
      cache.reset();
      mix.clear();
      break;
    case Op.Node:
      columns.invalidate(cluster.readNode());
      break;
    case Op.NodeDevices:
      readNodeDevices();
      break;
    case Op.DeviceLayout:
      readLayout();
      break;
    case Op.Claim:
      readClaim();
      break;
    case Op.Settings:
      settings.read();
      cache.forget();
      break;
    case Op.Filter:
      readFilter();
      break;
    case Op.Allow:
      readAllowed();
      break;
    case Op.Shape:
      readShape();
      break;
    case Op.Hierarchy:
      readHierarchy();
      break;
    case Op.DomainMap:
      readDomainMap();
      break;
    case Op.Counter:
      readCounter();
      break;
    case Op.Rules:
      readRules();
      break;
    case Op.Pod:
    case Op.Gang:
      wasPlaced = place(op);
      break;
    case Op.Repeat:
      repeat();
      break;
    case Op.Fill:
      fillNodes();
      break;
    case Op.Inspect:
      inspectGang();
      break;
    case Op.Rank:
      rankNodes();
      break;
    case Op.Orders:
      followOrders();
      break;
    case Op.NodeLoad:
      readNodeLoad();
      break;
    case Op.ShapeLoad:
      readShapeLoad();
      break;
    case Op.Mix:
      mix.read();
      cache.forget();
      break;
    case Op.Vacate:
      vacate();
      break;
    case Op.Uncount:
      uncount();
      break;
    case Op.Slots:
      writeSlots();
      break;
    case Op.Admit:
      admitInOrder();
      break;
    case Op.Budget:
      settings.stepBudget = input.int();
      break;
    case Op.Limit:
      budget.cutAt(input.int());
      break;
    case Op.WasLimited:
      output.int(i32(budget.wasCut));
      break;
    case Op.Expect:
      expect();
      break;
    case Op.Keep:
      cluster.keep();
      keepCounters();
      break;
    case Op.Revert:
      settings.stepBudget = settings.fullBudget;
      budget.cutAt(i32.MAX_VALUE);
      cluster.revert();
      revertCounters();
      devices.nextTurn();
      stocks.dropUnused();
      break;
    case Op.Forget:
      cache.forget();
      devices.forget();
      break;
    default:
      assert(false, "unknown command");
  }
}

function place(op: Op): bool {
  if (++done % PROGRESS_INTERVAL == 0) reportProgress(done);
  return op == Op.Pod ? placePod() : placeGang();
}

/** The turns that follow were chosen for one outcome of the last. After the other, all up to `Keep` is skipped. */
function expect(): void {
  const isMet = input.flag() == wasPlaced;
  output.int(i32(isMet));
  while (!isMet && input.numbers[input.position] != <f64>Op.Keep) input.position++;
}

/** Places copies of the next pod or gang until one is refused or a limit is reached. Their number comes first. */
function repeat(): void {
  const limit = input.int();
  const op = input.int();
  const start = input.position;
  const blank = output.blank();
  let answers = 0;
  do {
    input.position = start;
    answers++;
  } while (place(op) && answers < limit);
  output.fill(blank, answers);
}
