// A cheap A2A 1.0 agent that offers only gRPC, and answers a send as agent.js does.
import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { SendMessageResponse } from '@a2a-js/sdk';
import { A2AService } from '@a2a-js/sdk/server/grpc';
import { Server, ServerCredentials } from '@grpc/grpc-js';
import { listen } from '../../examples/servers.js';
import { takeOrders } from './orders.js';

const ANSWER = 'Sunny and 24 degrees, with a light breeze from the west and no rain before the weekend. '.repeat(3);

function sendMessage({ request: { message, metadata } }, done) {
  const task = {
    id: randomUUID(),
    contextId: randomUUID(),
    status: { state: 'TASK_STATE_COMPLETED', timestamp: new Date().toISOString() },
    artifacts: [
      { artifactId: 'answer', parts: [{ text: metadata?.replyBytes ? 'x'.repeat(metadata.replyBytes) : ANSWER }] },
    ],
    metadata: { messageId: message.messageId, receivedText: message.parts[0].content.value.length },
  };
  done(null, SendMessageResponse.fromJSON({ task }));
}

takeOrders({
  /** Resolves to the URL of its card, which is `card` with another interface. */
  async start(card) {
    const server = new Server({ 'grpc.max_receive_message_length': -1 });
    server.addService(A2AService, { sendMessage });
    const port = await promisify(server.bindAsync.bind(server))('127.0.0.1:0', ServerCredentials.createInsecure());
    const supportedInterfaces = [{ url: `127.0.0.1:${port}`, protocolBinding: 'GRPC', protocolVersion: '1.0' }];
    return (await listen((_, response) => response.end(JSON.stringify({ ...card, supportedInterfaces })))).url;
  },
});
