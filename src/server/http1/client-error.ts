import { STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';

/** How long the rest of the request is discarded. Closing at once could reset the answer before it is read. */
const LINGER_MS = 1000;

const ANSWERS: Record<string, readonly [number, string]> = {
  HPE_HEADER_OVERFLOW: [431, "The request's headers are too large. Send fewer or shorter ones."],
  ERR_HTTP_REQUEST_TIMEOUT: [408, "The request's headers arrived too slowly. Send them without pausing."],
};

/** Answers a request whose head cannot be read, which has no dialect yet, and says that the connection closes. */
export function answerClientError(error: NodeJS.ErrnoException, socket: Duplex): void {
  // The parser fails again at each further chunk.
  if (socket.writableEnded) return;
  // An answer would be taken for that of an earlier request, or land in the middle of it.
  const isMidReply = Object(socket)._httpMessage?.headersSent === true;
  if (!socket.writable || isMidReply) return void socket.destroy();
  const [status, message] = ANSWERS[String(error.code)] ?? [400, 'The request is not valid HTTP/1.'];
  const body = JSON.stringify({ error: STATUS_CODES[status], message, statusCode: status });
  const headers = `Connection: close\r\nContent-Type: application/json\r\nContent-Length: ${body.length}`;
  socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${body}`);
  setTimeout(() => socket.destroy(), LINGER_MS).unref();
}
