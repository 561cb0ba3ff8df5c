// The event loop, in Node's order: timers, answers from the host, immediates.
// It yields after each task, so that the worker can run the promise jobs and look for unhandled rejections.

const { native } = internal;
const clock = performance.now.bind(performance);

const ticks = [];
const heap = []; // of { due, order, task }, soonest first. An entry whose task has moved on is skipped
const calls = new Map();
let immediates = [];
let order = 0;
let stale = 0;
let holders = 0; // tasks that keep the run alive

class Task {
  isWaiting = false;
  isHeld = true;
  entry = null;

  constructor(work) {
    this.work = work;
  }

  set(isWaiting, isHeld = this.isHeld) {
    holders += (isWaiting && isHeld) - (this.isWaiting && this.isHeld);
    this.isWaiting = isWaiting;
    this.isHeld = isHeld;
  }

  hold(isHeld) {
    this.set(this.isWaiting, isHeld);
  }

  cancel() {
    this.set(false);
    if (this.entry === null) return;
    this.entry = null;
    if (++stale > 64 + heap.length / 2) {
      for (const entry of heap.splice(0)) if (entry.task.entry === entry) push(entry);
      stale = 0;
    }
  }

  runAfter(delay) {
    this.cancel();
    this.set(true);
    push((this.entry = { due: clock() + delay, order: order++, task: this }));
  }

  runSoon() {
    this.set(true);
    immediates.push(this);
  }

  run(value) {
    this.entry = null;
    this.set(false);
    attempt(this.work, value);
    runTicks();
  }
}

const before = (a, b) => a.due < b.due || (a.due === b.due && a.order < b.order);

function push(entry) {
  let at = heap.length;
  for (let parent; at > 0 && before(entry, heap[(parent = (at - 1) >> 1)]); at = parent) heap[at] = heap[parent];
  heap[at] = entry;
}

function dropSoonest() {
  const last = heap.pop();
  if (heap.length === 0) return;
  let at = 0;
  for (let child; (child = 2 * at + 1) < heap.length; at = child) {
    if (child + 1 < heap.length && before(heap[child + 1], heap[child])) child++;
    if (!before(heap[child], last)) break;
    heap[at] = heap[child];
  }
  heap[at] = last;
}

function soonest() {
  for (; heap.length && heap[0].task.entry !== heap[0]; stale--) dropSoonest();
  return heap[0];
}

function attempt(work, value) {
  try {
    work(value);
  } catch (error) {
    internal.uncaught(error);
  }
}

function runTicks() {
  while (ticks.length) for (const tick of ticks.splice(0)) attempt(tick);
}

function* tasks() {
  for (;;) {
    if (holders === 0) {
      process.emit("beforeExit", process.exitCode ?? 0);
      yield;
      if (holders === 0) internal.finish();
    }
    for (let entry, now = clock(); (entry = soonest()) && entry.due <= now; ) {
      dropSoonest();
      yield entry.task.run();
    }
    const patience = immediates.length || holders === 0 ? 0 : Math.max(0, (soonest()?.due ?? Infinity) - clock());
    if (patience > 0 || calls.size) {
      const reply = internal.send(native.wait, patience / 1000);
      const task = calls.get(reply[2]);
      if (calls.delete(reply[2])) yield task.run(reply);
    }
    const due = immediates;
    immediates = [];
    for (const task of due) if (task.isWaiting) yield task.run();
  }
}

const loop = tasks();
const advance = loop.next.bind(loop);
native.hook("turn", () => (ticks.length ? runTicks() : void advance()));

Object.assign(internal, {
  Task,
  attempt,
  clock,
  nextTick: (work) => void ticks.push(work),

  callAsync(...request) {
    const origin = new Error();
    let task;
    const promise = new Promise((resolve, reject) => {
      const ticket = internal.open(internal.send(native.start, request));
      task = new Task((reply) => {
        try {
          resolve(internal.open(reply, origin));
        } catch (error) {
          reject(error);
        }
      });
      task.set(true);
      calls.set(ticket, task);
    });
    promise.ref = () => (task?.hold(true), promise);
    promise.unref = () => (task?.hold(false), promise);
    return promise;
  },
});
