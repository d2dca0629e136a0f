import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, openSync, readdirSync, readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from './clock.js';

const children = new Set();

// Work that was put off fills the core. A large fleet's checks take a little of it for ever, and are not waited for.
const SETTLING = { stepMs: 150, busyShare: 0.2, maxSteps: 20 };

export function killChildren() {
  for (const child of children) child.kill('SIGKILL');
}

export function findProgram(name, remedy) {
  const folders = [...process.env.PATH.split(delimiter), '/usr/sbin'];
  const path = folders.map((folder) => join(folder, name)).find(existsSync);
  if (!path) throw new Error(`${name} is not on PATH: ${remedy}`);
  return path;
}

/** Pins this process to the first core that it may use, and returns that core and the last one. */
export function takeCores() {
  findProgram('taskset', 'the benchmark runs on Linux, with util-linux');
  const allowed = statusOf('self', 'Cpus_allowed_list').match(/\d+/g);
  const cores = { load: allowed[0], proxy: allowed.at(-1) };
  if (cores.load === cores.proxy) throw new Error('The benchmark needs two cores.');
  execFileSync('taskset', ['--all-tasks', '--cpu-list', '--pid', cores.load, String(process.pid)]);
  return cores;
}

const statusOf = (pid, field) => readFileSync(`/proc/${pid}/status`, 'utf8').match(new RegExp(`${field}:(.*)`))[1];

/** A program pinned to one core, with its output in `log` and none of this process's environment. */
export class Pinned {
  constructor(core, command, { log, env, orders = false }) {
    const output = openSync(log, 'a');
    this.log = log;
    this.child = spawn('taskset', ['--cpu-list', core, ...command], {
      env: { PATH: process.env.PATH, ...env },
      stdio: ['ignore', output, output, ...(orders ? ['ipc'] : [])],
    });
    children.add(this.child);
    this.exited = once(this.child, 'exit').then(() => children.delete(this.child));
    this.died = this.exited.then(() => {
      throw new Error(`${command.join(' ')} ended:\n${execFileSync('tail', ['-n', '10', log])}`);
    });
    this.died.catch(() => {});
  }

  /** Waits until `isReady`, and fails with the program's output if it ends first. */
  async ready(isReady) {
    const ready = await eventually(() => Promise.race([this.died, isReady().catch(() => false)]), 120);
    if (!ready) throw new Error(`${this.child.spawnargs.join(' ')} did not get ready`);
  }

  listening(port) {
    return this.ready(async () => {
      const socket = connect(port, '127.0.0.1');
      return once(socket, 'connect').finally(() => socket.destroy());
    });
  }

  /** Calls a function that the program passed to `takeOrders`. */
  order(name, argument) {
    this.lastOrder = Promise.resolve(this.lastOrder).then(async () => {
      this.child.send({ name, argument });
      const [{ result }] = await Promise.race([this.died, once(this.child, 'message')]);
      return result;
    });
    return this.lastOrder;
  }

  /** User and system time in microseconds, of all threads or only of the main one. */
  cpu({ mainOnly = false } = {}) {
    const threads = `/proc/${this.child.pid}/task`;
    const nanoseconds = (thread) => Number.parseInt(readFileSync(`${threads}/${thread}/schedstat`, 'utf8'), 10);
    return (mainOnly ? [this.child.pid] : readdirSync(threads)).reduce(
      (sum, thread) => sum + nanoseconds(thread) / 1000,
      0,
    );
  }

  /** What `work` resolves to, and the CPU that it cost here, counting what the program put off until afterwards. */
  async cpuOf(work) {
    const before = this.cpu();
    const result = await work();
    // Buffered work, such as log lines, belongs to this turn.
    await sleep(300);
    for (let step = 0; step < SETTLING.maxSteps; step++) {
      const last = this.cpu();
      await sleep(SETTLING.stepMs);
      if ((this.cpu() - last) / 1000 < SETTLING.stepMs * SETTLING.busyShare) break;
    }
    return { ...result, cpu: this.cpu() - before };
  }

  /** `RssAnon` leaves out mapped files, such as the embedded store. */
  residentBytes(field = 'VmRSS') {
    return Number.parseInt(statusOf(this.child.pid, field), 10) * 1024;
  }

  openFiles() {
    return readdirSync(`/proc/${this.child.pid}/fd`).length;
  }

  async stop() {
    this.child.kill('SIGTERM');
    const impatience = setTimeout(() => this.child.kill('SIGKILL'), 30_000);
    await this.exited;
    clearTimeout(impatience);
  }
}
