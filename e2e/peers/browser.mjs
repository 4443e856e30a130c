// Drives Chromium for the console's tests. Each line of input is a step, as [NAME, ...ARGUMENTS], and each line of output its result.
// Argument: Chromium's path.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import axe from "axe-core";
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: process.argv[2] });
const page = await (await browser.newContext({ viewport: { width: 1360, height: 860 } })).newPage();
page.setDefaultTimeout(60000);
const troubles = [];
page.on("pageerror", (error) => troubles.push(error.message));
page.on("console", (said) => said.text().includes("Content Security Policy") && troubles.push(said.text()));

const control = (name) => page.getByRole("link", { name, exact: true }).or(page.getByRole("button", { name, exact: true })).first();
const field = (label) => page.getByLabel(label).first();
const loaded = async (action) => void (await Promise.all([page.waitForEvent("load"), action()]));

const steps = {
  open: async (url) => (await page.goto(url)).status(),
  url: () => page.url(),
  click: (name) => loaded(() => control(name).click()),
  fill: (label, text) => field(label).fill(text),
  choose: (label, value) => field(label).selectOption(value),
  tick: (label) => field(label).click(),
  value: (label) => field(label).inputValue(),
  sees: (text) => page.getByText(text).first().waitFor(),
  texts: (selector) => page.locator(selector).allInnerTexts(),
  script: (source) => page.evaluate(source),
  cookies: () => page.context().cookies(),
  headers: (headers) => page.setExtraHTTPHeaders(headers),
  size: (width, height) => page.setViewportSize({ width, height }),
  scheme: (colorScheme) => page.emulateMedia({ colorScheme }),
  picture: (path) => page.screenshot({ path, fullPage: true }).then(() => null),
  troubles: () => troubles,
  type: (text) => page.keyboard.type(text),
  enter: () => loaded(() => page.keyboard.press("Enter")),
  async tab(name) {
    const focused = () => page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText");
    for (let presses = 0; (await focused()) !== name; presses++) {
      if (presses > 100) throw new Error(`Tab never reaches ${name}`);
      await page.keyboard.press("Tab");
    }
  },
  async download(name) {
    const [file] = await Promise.all([page.waitForEvent("download"), control(name).click()]);
    return readFileSync(await file.path(), "utf8");
  },
  async axe() {
    await page.evaluate(axe.source);
    const { violations } = await page.evaluate("axe.run({ preload: false })");
    return violations.filter((it) => ["serious", "critical"].includes(it.impact)).map((it) => `${it.id}: ${it.nodes[0].html}`);
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...given] = JSON.parse(line);
  try {
    console.log(JSON.stringify({ value: await steps[name](...given) }));
  } catch (error) {
    console.log(JSON.stringify({ error: `${error.message}\n${page.url()}\n${await page.innerText("body")}` }));
  }
}
await browser.close();
