import type { Settings } from '../../config/settings.js';
import { diagnose } from './diagnose.js';
import { reportText } from './text.js';

const WIDEST_TEXT = 120;

/** Prints what a gateway with these settings would find, changing nothing. Resolves to the exit code. */
export async function doctor(settings: Settings, { json }: { json: boolean }): Promise<number> {
  const report = await diagnose(settings);
  const { stdout } = process;
  // In a pipe, lines stay whole so that they can be searched.
  const width = stdout.isTTY && stdout.columns ? Math.min(stdout.columns, WIDEST_TEXT) : Number.POSITIVE_INFINITY;
  const colour = stdout.isTTY && stdout.hasColors();
  console.log(json ? JSON.stringify(report, null, 2) : reportText(report, { width, colour }));
  return report.ok ? 0 : 1;
}
