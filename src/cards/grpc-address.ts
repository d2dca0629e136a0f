import type { AgentSettings } from '../config/settings.js';
import type { Replica } from '../upstream/replica.js';

export interface GatewayListener {
  /** Where clients reach the gRPC listener, if there is one. With no `host`, it is that of the agent's public URL. */
  readonly grpcAddress?: () => { readonly host?: string; readonly port: number };
  /** The port that the listener has on this machine. */
  readonly grpcPort?: () => number | undefined;
}

interface Location extends GatewayListener {
  readonly settings: AgentSettings;
  readonly replicas: readonly Replica[];
}

const THIS_MACHINE = /^(?:localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\])$/;
/** Cards and people write `host:port`, `dns:///host:port`, and URLs with any of four schemes and even a path. */
const ADDRESS = /^(?:(https?|grpcs?):\/\/|dns:(?:\/\/[^/]*\/)?)?(\[[\da-f:.]+\]|[^:/?#]*)(?::(\d{1,5}))?(?:[/?#]|$)/i;

/**
 * Where each replica's gRPC server is. Only `endpoints.grpc` can name another host or turn TLS off: a card gives just
 * the port, and can turn TLS on.
 */
export function grpcEndpoints(stated: string, { settings, replicas, grpcAddress, grpcPort }: Location) {
  const { endpoints, tls } = settings;
  const isConfigured = endpoints.grpc !== undefined;
  const [, scheme, host, written] = ADDRESS.exec(endpoints.grpc ?? stated) ?? [];
  const given = Number(written);
  // Such a card would send calls round in a circle, or to another agent with this one's credentials.
  const namesGateway =
    (given === grpcAddress?.().port && host === grpcAddress().host) ||
    (given === grpcPort?.() && replicas.some(({ base }) => THIS_MACHINE.test(base.hostname)));
  const port = given > 0 && given < 65_536 && (isConfigured || !namesGateway) ? written : undefined;
  const isUsable = isConfigured || port !== undefined;
  const saysTls = isUsable ? scheme?.toLowerCase().endsWith('s') : undefined;
  const originOf = ({ base }: Replica) => {
    const usesTls = base.protocol === 'https:' || tls.ca !== undefined || tls.cert !== undefined;
    const isTls = isConfigured ? (saysTls ?? usesTls) : saysTls || usesTls;
    const usualPort = (!isConfigured && base.port) || (isTls ? 443 : 80);
    return `${isTls ? 'grpcs' : 'grpc'}://${(isConfigured && host) || base.hostname}:${port ?? usualPort}`;
  };
  const fault = namesGateway ? "is the gateway's own" : 'has no port';
  const warning = {
    message: `The card's gRPC address ${JSON.stringify(stated)} ${fault}, so calls go to that of \`url\`.`,
    remedy: 'If the agent listens elsewhere, set `endpoints.grpc`.',
  };
  return {
    endpointOf: (replica: Replica) => ({ origin: originOf(replica), path: '', query: '' }),
    warning: isUsable ? undefined : warning,
  };
}
