import type { AgentSettings } from '../../config/settings.js';
import { isGuarded } from '../../model/guardrail.js';
import { askHook, type Guardrail } from '../../pipeline/guardrails/hook.js';
import { messageOf } from '../../util/logger.js';
import { redactedUrl } from '../../util/url.js';
import { error, type Finding, warning } from './finding.js';

/** Sends each of an agent's hooks one harmless check. */
export async function guardrailFindings(agent: AgentSettings): Promise<Finding[]> {
  const findings = (await Promise.all(agent.guardrails.map((it) => tryHook(agent.name, it)))).flat();
  if (!isGuarded(agent, 'reply') || agent.push.mode !== 'passthrough') return findings;
  const message = 'Webhooks are refused, because the agent would call them past its guardrails.';
  return [...findings, warning({ message, remedy: 'Set `push.mode` to `relay`, or to `off`.' })];
}

async function tryHook(agent: string, guardrail: Guardrail): Promise<Finding[]> {
  const about = { phase: guardrail.phases[0], agent, operation: 'SendMessage', caller: null, taskId: null };
  const body = Buffer.from(JSON.stringify({ ...about, parts: [{ text: 'A check by a2a-gateway doctor.' }] }));
  const name = `The guardrail at ${redactedUrl(new URL(guardrail.url))}`;
  try {
    if ((await askHook(guardrail, body)).action !== 'deny') return [];
    return [warning({ message: `${name} denied a harmless text.`, remedy: 'Check its rules, if it should not.' })];
  } catch (thrown) {
    const effect = guardrail.failure === 'deny' ? 'are denied' : 'pass unchecked';
    const message = `${name} failed, so messages ${effect}: ${messageOf(thrown)}.`;
    return [error({ message, remedy: 'Start the hook, or correct its entry in `guardrails`.' })];
  }
}
