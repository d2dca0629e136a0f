import * as v1 from './v1.js';
import * as v03 from './v03.js';

export const SDKS = { '1.0': v1, 0.3: v03 };

export const TRANSPORTS = { jsonrpc: 'JSONRPC', rest: 'HTTP+JSON', grpc: 'GRPC' };
