import { promisify } from 'node:util';
import { SendMessageRequest, SendMessageResponse } from '@a2a-js/sdk';
import { A2AService } from '@a2a-js/sdk/server/grpc';
import { credentials, Metadata, makeGenericClientConstructor } from '@grpc/grpc-js';

/** Sends 1.0 messages over gRPC, given and answered as JSON. */
export function grpcCaller(address) {
  const Client = makeGenericClientConstructor(A2AService, 'A2AService');
  const channel = { 'grpc.enable_http_proxy': 0, 'grpc.max_receive_message_length': -1 };
  const client = new Client(address, credentials.createInsecure(), channel);
  return {
    async send(tenant, params, authorization) {
      const request = SendMessageRequest.fromJSON({ tenant, ...params });
      const metadata = Metadata.fromHttp2Headers({ authorization, 'a2a-version': '1.0' });
      return SendMessageResponse.toJSON(await promisify(client.sendMessage.bind(client))(request, metadata));
    },
    close: () => client.close(),
  };
}
