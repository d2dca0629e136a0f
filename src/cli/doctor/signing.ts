import { type CardSigner, loadSigner } from '../../cards/signer.js';
import type { Settings } from '../../config/settings.js';
import { messageOf } from '../../util/logger.js';
import { adviceFrom, type Checked, error } from './finding.js';

export interface SigningReport extends Checked {
  readonly algorithm?: string;
  readonly keyId?: string;
}

export async function checkSigning(settings: Settings): Promise<{ signer?: CardSigner; report?: SigningReport }> {
  if (!settings.cardSigning) return {};
  try {
    const signer = await loadSigner(settings.cardSigning.key, settings.publicUrl);
    const [key] = signer.jwks.keys;
    return { signer, report: { algorithm: key?.alg, keyId: key?.kid, findings: [] } };
  } catch (thrown) {
    return { report: { findings: [error(adviceFrom(messageOf(thrown), 'Name another key in `cardSigning.key`.'))] } };
  }
}
