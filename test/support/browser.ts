import { chromium } from 'playwright-core';
import { expect, onTestFinished } from 'vitest';
import { cleanUp } from './cleanup.js';
import { program } from './programs.js';

const executablePath = program('chromium');

export const hasChromium = Boolean(executablePath);

export async function startBrowser() {
  const args = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'];
  const browser = await chromium.launch({ executablePath, args });
  cleanUp(() => browser.close());
  return browser;
}

/** A page of a gateway's console that fails its test on a script error, a breach of the CSP, or a request elsewhere. */
export async function openConsole(browser, { adminUrl }, fragment, options) {
  const page = await browser.newPage(options);
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
  page.on('request', (request) => request.url().startsWith(adminUrl) || faults.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(`${adminUrl}/#${fragment}`);
  return page;
}

export const textsOf = (page, selector) => expect.poll(() => page.locator(selector).allTextContents());
export const shows = (page, text) => page.getByText(text).first().waitFor();
