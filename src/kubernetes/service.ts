import { ConfigError } from '../config/problems.js';
import type { Settings, SourceContent } from '../config/settings.js';
import { ownPorts } from '../config/sources/addresses.js';
import { compileService } from '../config/sources/compile.js';
import { limitValues, parseYaml } from '../config/yaml-file.js';
import { isObject } from '../util/json.js';
import { CONFIG, type Pod, type Service, type Slice, WEIGHTS } from './objects.js';
import { isWeight, type Routing, replicasOf } from './replicas.js';

const MAX_ANNOTATION_LENGTH = 16_384;

/** What changes while a Service stays the same. */
interface Endpoints {
  slices(): Iterable<Slice>;
  readonly pods: ReadonlyMap<string, Pod>;
  arePodsForbidden(): boolean;
  /** Whether every endpoint must be one of `pods`. */
  verifiesPods(): boolean;
  readonly isStale: () => boolean;
}

export const serviceId = (namespace: string, name: string) => `service:${namespace}/${name}`;

/**
 * One version of a Service, as a source. Each run reads the endpoints afresh, so a last good version still follows its
 * pods. The keys are checked once for each main file.
 */
export function serviceSource(namespace: string, name: string, service: Service, endpoints: Endpoints) {
  const id = serviceId(namespace, name);
  const agentName = `${name}.${namespace}`;
  let checked: { main: Settings; content: SourceContent; routing: Routing } | undefined;

  function check(main: Settings) {
    if (service.isExternalName)
      throw new Error(`${id}: an ExternalName Service has no endpoints of its own; add that agent to a config file`);
    const port = portOf(id, service);
    const shares = sharesOf(id, service.weights);
    const content = compileService(id, agentName, annotation(id, CONFIG, service.config), main);
    return {
      main,
      content,
      routing: { name, namespace, port, shares, family: service.family, release: service.release },
    };
  }

  return (main: Settings): SourceContent => {
    if (checked?.main !== main) checked = check(main);
    const { content, routing } = checked;
    const agent = content.agents[agentName];
    if (!agent) return content;
    const rules = { ownPorts: ownPorts(main), verifyPods: endpoints.verifiesPods() };
    const { replicas, warnings } = replicasOf(routing, endpoints.slices(), endpoints.pods, rules);
    if (routing.shares && endpoints.arePodsForbidden()) {
      // Pods that were read before the right was lost keep their releases.
      const effect = endpoints.pods.size > 0 ? 'misses new pods' : 'has no effect';
      warnings.push(`${WEIGHTS} ${effect}, as the pods' releases cannot be read; add pods to the gateway's Role`);
    }
    return {
      ...content,
      agents: {
        [agentName]: {
          ...agent,
          url: replicas,
          source: agent.source && { ...agent.source, isStale: endpoints.isStale },
        },
      },
      warnings: [...content.warnings, ...warnings.map((warning) => `${id}: ${warning}`)],
    };
  };
}

/** A guess among several ports could send calls to a metrics or admin server. */
function portOf(id: string, { ports }: Service): Routing['port'] {
  const named = ['a2a', 'http', 'https'].map((wanted) => ports.find(({ name }) => name === wanted)).find(Boolean);
  const port = named ?? (ports.length === 1 ? ports[0] : undefined);
  if (port) return port;
  throw new Error(
    ports.length === 0
      ? `${id}: it has no TCP port; add the agent's port to the Service`
      : `${id}: it has several ports, and none is named a2a, http or https; set the name of the agent's port to a2a`,
  );
}

function sharesOf(id: string, text: string | undefined): Routing['shares'] {
  const value = annotation(id, WEIGHTS, text);
  if (value === undefined) return undefined;
  // The parser keeps the spelling of a number such as 0.50.
  const numberOf = (it: unknown) => (typeof it === 'string' && it.trim() !== '' ? Number(it) : it);
  const shares = Object.entries(isObject(value) ? value : {}).map(([release, it]) => [release, numberOf(it)] as const);
  if (shares.length > 0 && shares.every(([, share]) => isWeight(share))) return new Map(shares as [string, number][]);
  throw new Error(`${id}: ${WEIGHTS} is not a number for each release; set it to the like of "{ v1: 90, v2: 10 }"`);
}

function annotation(id: string, key: string, text = ''): unknown {
  if (text.length > MAX_ANNOTATION_LENGTH)
    throw new Error(`${id}: ${key} has over ${MAX_ANNOTATION_LENGTH} characters; make it shorter`);
  const { value, problems } = parseYaml(text.replace(/^\uFEFF/, ''), `${id} ${key}`);
  if (problems.length > 0) throw new ConfigError(problems);
  limitValues(value, `${id} ${key}`);
  return value ?? undefined;
}
