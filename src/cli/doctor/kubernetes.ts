import type { AgentSettings, Settings, SourceContent } from '../../config/settings.js';
import { messageOf } from '../../util/logger.js';
import { adviceFrom, type Checked, error, type Finding, warning } from './finding.js';

export interface KubernetesReport extends Checked {
  readonly server?: string;
  readonly namespaces: readonly string[];
  readonly selector: string;
  /** The agents that its Services make. */
  readonly agents: readonly string[];
}

/** Lists and watches as a gateway would, once. `agents` are those with a replica to check. */
export async function checkKubernetes(
  main: Settings,
): Promise<{ report?: KubernetesReport; agents?: Settings['agents'] }> {
  const settings = main.discovery.kubernetes;
  if (!settings) return {};
  const { KubernetesDiscovery } = await import('../../kubernetes/discovery.js');
  const sources = new Map<string, (main: Settings) => SourceContent>();
  const discovery = new KubernetesDiscovery(sources);
  const findings: Finding[] = [];
  const agents: AgentSettings[] = [];
  const note = (level: typeof error, lines: readonly string[]) =>
    findings.push(...lines.map((line) => level(adviceFrom(line, 'Correct it, or remove it.'))));
  const attempt = async (work: () => unknown) => {
    try {
      await work();
    } catch (problem) {
      note(error, messageOf(problem).split('\n'));
    }
  };

  await attempt(() => {
    discovery.prepare(settings)();
    return new Promise<void>((resolve) => {
      discovery.onProgress = () => [...discovery.namespaces.values()].every(({ isTried }) => isTried) && resolve();
    });
  });
  discovery.stop();
  for (const compile of sources.values()) {
    await attempt(() => {
      const content = compile(main);
      note(error, content.problems);
      note(warning, content.warnings);
      for (const agent of Object.values(content.agents)) {
        if (Object.hasOwn(main.agents, agent.name))
          note(error, [`the Service ${agent.name} has the name of an agent in a file; remove one of them`]);
        else agents.push(agent);
      }
    });
  }
  const { namespaces, selector } = settings;
  for (const [name, { isListed, arePodsForbidden }] of discovery.namespaces) {
    if (isListed && arePodsForbidden)
      note(warning, [
        `pods in ${name} cannot be read, so they have no release or weight; add pods to the gateway's Role`,
      ]);
  }
  for (const { name } of agents.filter(({ url }) => url.length === 0))
    note(error, [`the Service ${name} has no endpoints; check that its selector matches running pods`]);
  if (agents.length === 0 && findings.length === 0)
    note(warning, [`no Service matches ${selector}; add that label to each agent's Service`]);
  const report = { server: discovery.server, namespaces, selector, agents: agents.map(({ name }) => name), findings };
  return { report, agents: Object.fromEntries(agents.filter(({ url }) => url.length > 0).map((it) => [it.name, it])) };
}
