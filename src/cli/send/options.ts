export interface SendOptions {
  readonly token?: string;
  readonly apiKey?: string;
  readonly header?: readonly string[];
  readonly task?: string;
  readonly context?: string;
  readonly binding?: 'jsonrpc' | 'rest' | 'grpc';
  readonly stream: boolean;
  readonly json?: boolean;
}
