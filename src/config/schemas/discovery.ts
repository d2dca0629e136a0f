import { z } from 'zod';
import { duration, filePath, text } from '../values.js';

const namespace = text.regex(
  /^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/,
  'write a namespace\'s whole name, in lower-case letters, digits and "-"',
);

const KEY = String.raw`[a-z\d][\w./-]*`;
const TERM = String.raw`(?:!\s*${KEY}|${KEY}(?:\s*(?:[=!]?=|[<>])\s*[\w.-]*|\s+(?:in|notin)\s*\([\w\s.,-]*\))?)`;
const SELECTOR = new RegExp(String.raw`^${TERM}(?:\s*,\s*${TERM})*$`, 'i');

export const discoverySchema = z.strictObject({
  kubernetes: z
    .strictObject({
      namespaces: z.array(namespace).min(1).describe('Where labelled Services are served from.'),
      selector: text
        .refine((it) => SELECTOR.test(it.trim()), 'write a label selector as for kubectl, such as tier=agent')
        .default('a2a-gateway.dev/agent=true')
        .describe('The labels of the Services that are agents.'),
      kubeconfig: filePath.optional().describe("Unset: the pod's service account."),
      verifyPods: z
        .boolean()
        .default(true)
        .describe("Serve only endpoints at the address of a running pod in the Service's namespace."),
      watchTimeout: duration.prefault('30s').describe('How often a watch is renewed, which finds a silently dead one.'),
    })
    .optional()
    .describe('Serve Services as SERVICE.NAMESPACE.'),
});
