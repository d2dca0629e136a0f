import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished, TestRunner } from 'vitest';

const afterFile = [];

/** Runs `undo` when the current test file ends. */
export function cleanUpAfterFile(undo) {
  afterFile.push(undo);
}

export async function cleanUpFile() {
  for (const undo of afterFile.splice(0).reverse()) await undo();
}

/** Runs `undo` when the current test ends or, outside a test, when the file does. The latest runs first. */
export function cleanUp(undo) {
  if (TestRunner.getCurrentTest()) onTestFinished(() => undo());
  else cleanUpAfterFile(undo);
}

export function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'a2a-gateway-'));
  cleanUp(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
