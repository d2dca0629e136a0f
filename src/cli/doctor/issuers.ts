import type { Verifiers } from '../../auth/verifiers.js';
import { adviceFrom, type Checked, error } from './finding.js';

export interface IssuerReport extends Checked {
  readonly name: string;
  readonly issuer: string;
  readonly audiences: readonly string[];
  readonly introspects: boolean;
}

export function checkIssuers({ issuers }: Verifiers): Promise<IssuerReport[]> {
  const reports = Array.from(issuers, async ([name, issuer]) => ({
    name,
    issuer: issuer.settings.issuer,
    audiences: [issuer.settings.audience].flat(),
    introspects: issuer.settings.introspection !== undefined,
    findings: (await issuer.probe()).map((problem) => error(adviceFrom(problem, `Check \`issuers.${name}\`.`))),
  }));
  return Promise.all(reports);
}
