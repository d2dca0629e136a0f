import { open } from '../../a2a/json/raw/open.js';
import { rawJson, writeJson } from '../../a2a/json/raw/write.js';
import { scanAhead } from '../../a2a/json/repeated-keys.js';
import { Losses } from '../../a2a/translate/losses.js';
import type { A2aReply, A2aRequest, Part } from '../../a2a/translate/model.js';
import type { AgentSettings } from '../../config/settings.js';
import type { Decision, DecisionTally, Phase } from '../../model/guardrail.js';
import type { MetricsSink } from '../../model/metrics-sink.js';
import { Refusal } from '../../model/refusal.js';
import type { Share } from '../../shares/shares.js';
import type { JsonObject } from '../../util/json.js';
import { messageOf } from '../../util/logger.js';
import { nextTurn, runInTurns, type Steps } from '../../util/turns.js';
import { redactedUrl } from '../../util/url.js';
import { askHook, type Guardrail, type HookAnswer, inTurn } from './hook.js';
import { acrossFileSeams, placesOfFiles } from './overlap/file-seams.js';
import { acrossTaskSeams } from './overlap/task-seams.js';
import { type Places, placesOfReply, placesOfRequest, placesOfSeams, userDataOf } from './places.js';
import { joined, type Medium, withContent } from './text.js';
import { PARTS_PER_STEP, View, type ViewOptions } from './view.js';

/** A reason that shares this many characters in a row with the message quotes it. */
const QUOTE_LENGTH = 10;

/** The call or notification whose messages are checked. */
export interface Occasion {
  readonly agent: AgentSettings;
  readonly operation: string;
  readonly caller: string | undefined;
  readonly taskId: string | undefined;
  readonly share: Share;
  readonly metrics: MetricsSink;
  readonly tally?: DecisionTally;
  readonly isKnown?: ViewOptions['isKnown'];
}

/** Takes messages through the agent's guardrails for one phase, in order. Each method rejects with a Refusal. */
export class Inspector {
  /** What was left out on the way. `countDrops` empties it. */
  readonly losses = new Losses();
  /** The characters of overlap. */
  readonly window: number;
  readonly #phase: Phase;
  readonly #occasion: Occasion;
  readonly #guardrails: readonly Guardrail[];
  #taskId: string | undefined;

  constructor(phase: Phase, occasion: Occasion) {
    this.#phase = phase;
    this.#occasion = occasion;
    this.#taskId = occasion.taskId;
    this.#guardrails = occasion.agent.guardrails.filter(({ phases }) => phases.includes(phase));
    this.window = Math.max(...this.#guardrails.map(({ window }) => window));
  }

  get taskId(): string | undefined {
    return this.#taskId;
  }

  request(request: A2aRequest): Promise<A2aRequest> {
    return this.#check(request, placesOfRequest);
  }

  /** `fixed`: more values that the hook is shown like ids. */
  async reply(reply: A2aReply, fixed?: readonly string[]): Promise<A2aReply> {
    const { task, statusUpdate, artifactUpdate, message } = reply;
    // The hook is told of a send's task once the agent has named it.
    this.#taskId ??= task?.id ?? (statusUpdate ?? artifactUpdate ?? message)?.taskId;
    const checkSeams = (texts: readonly string[]) => this.#check(texts, placesOfSeams);
    const checkFiles = (files: readonly Part[]) => this.#check(files, placesOfFiles);
    let checked = await this.#check(reply, placesOfReply, fixed);
    checked = await acrossFileSeams(await acrossTaskSeams(checked, this.window, checkSeams), this.window, checkFiles);
    if (!checked.card || checked.card === reply.card) return checked;
    // No signature holds for a changed card.
    return { card: { ...(open(checked.card) as JsonObject), signatures: undefined } };
  }

  async content(medium: Medium, content: string): Promise<string> {
    const { message } = await this.reply({
      message: { role: 'ROLE_AGENT', parts: [withContent({}, medium, content)] },
    });
    return joined(message?.parts ?? [], medium);
  }

  dropped(what: string, count = 1): void {
    if (count > 0) this.#occasion.metrics.guardrailDropped(this.#occasion.agent.name, what, count);
  }

  countDrops(): void {
    for (const [what, count] of this.losses.counts) this.dropped(what, count);
    this.losses.counts.clear();
  }

  async #check<Subject>(subject: Subject, places: Places<Subject>, fixed?: readonly string[]): Promise<Subject> {
    const { share, isKnown } = this.#occasion;
    const options = { fixed, isKnown, losses: this.losses };
    let current = subject;
    for (const guardrail of this.#guardrails) {
      await scanAhead(userDataOf(current, places), share);
      for (const joins of [true, false]) {
        const view = share.timed(() => new View(current, places, options));
        const result = await this.#decide(guardrail, view, joins);
        if (result?.missingIds) {
          await this.#decide(
            guardrail,
            new View(null, (none) => none, { losses: this.losses, fixed: result.missingIds }),
          );
        }
        current = result?.subject ?? view.subject;
        if (result?.isDone !== false) break;
      }
    }
    return current;
  }

  /** Undefined when the message passes unchanged. */
  async #decide<Subject>(guardrail: Guardrail, view: View<Subject>, joins = false) {
    const { agent, operation, caller = null, share, metrics, tally } = this.#occasion;
    await runInTurns(view.fill(joins), share);
    if (view.parts.length === 0) return undefined;
    const [phase, taskId, began] = [this.#phase, this.#taskId ?? null, performance.now()];
    const count = (decision: Decision) => {
      tally?.add(phase, decision);
      metrics.guardrailDecided(agent.name, phase, decision, (performance.now() - began) / 1000);
    };
    const name = `the guardrail at ${redactedUrl(new URL(guardrail.url))}`;
    const about = { phase, agent: agent.name, operation, caller, taskId };
    const body = await runInTurns(writeCheck(about, view.parts), share);
    let answer: HookAnswer | undefined;
    let failure: unknown;
    try {
      answer = await inTurn(guardrail, share, () => askHook(guardrail, body, share));
      // Never allowed through, or a caller could get past the hook by keeping it busy.
      failure = new Error('too many checks were waiting for it');
    } catch (error) {
      if (guardrail.failure === 'allow') return void count('failed_open');
      failure = error;
    }
    if (!answer) {
      count('failed_closed');
      const message = `A guardrail could not check the ${phase}, so it was not passed on. Tell the gateway's operator.`;
      throw new Refusal('GUARDRAIL_DENIED', message, {
        detail: `${name} failed: ${messageOf(failure)}`,
        cause: failure,
      });
    }
    if (answer.action === 'pass') return void count('pass');
    const { parts, reason } = { parts: undefined, reason: undefined, ...answer };
    const replaced = parts && (await runInTurns(view.replaced(parts), share));
    count(replaced ? 'replace' : 'deny');
    if (view.parts.length > PARTS_PER_STEP) await nextTurn();
    if (replaced) return replaced;
    const because = reason && !quotes(reason, body.subarray(body.indexOf('"parts":'))) ? `: ${reason}` : '';
    const detail = `${name} ${parts ? 'changed an id or a push config, which cannot be changed' : 'denied it'}`;
    throw new Refusal('GUARDRAIL_DENIED', `A guardrail denied the ${phase}${because.replace(/\.$/, '')}.`, { detail });
  }
}

function* writeCheck(about: object, parts: readonly Part[]): Steps<Buffer> {
  const runs: unknown[] = [];
  for (let at = 0; at < parts.length; at += PARTS_PER_STEP) {
    if (at > 0) yield;
    // With no brackets, a run of parts is written into the list like one.
    runs.push(rawJson(writeJson(parts.slice(at, at + PARTS_PER_STEP)).subarray(1, -1)));
  }
  return writeJson({ ...about, parts: runs });
}

/** A reason reaches the caller and the console, so it must not bring along what was denied. */
function quotes(reason: string, parts: Buffer): boolean {
  const text = JSON.stringify(reason).slice(1, -1);
  const length = Math.min(QUOTE_LENGTH, text.length);
  for (let at = 0; at + length <= text.length; at++) if (parts.includes(text.slice(at, at + length))) return true;
  return false;
}
