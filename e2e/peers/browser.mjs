// Drives Chromium for the console's tests. Each line of input is a step, as [NAME, ...ARGUMENTS], and each line of output its result.
// Arguments: Chromium's path, and settings of Playwright's for the context, in JSON.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import axe from "axe-core";
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: process.argv[2] });
const settings = { viewport: { width: 1360, height: 860 }, ...JSON.parse(process.argv[3]) };
const page = await (await browser.newContext(settings)).newPage();
const tools = await page.context().newCDPSession(page);
page.setDefaultTimeout(60000);
const troubles = [];
page.on("pageerror", (error) => troubles.push(error.message));
page.on("console", (said) => said.text().includes("Content Security Policy") && troubles.push(said.text()));

const control = (name) => page.getByRole("link", { name, exact: true }).or(page.getByRole("button", { name, exact: true })).first();
const field = (label) => page.getByLabel(label).first();
const loaded = async (action) => void (await Promise.all([page.waitForEvent("load"), action()]));
// A new control waits a second before it takes a tap. Only the tests of that wait sit through it.
const settle = () => page.evaluate("document.getAnimations().forEach((it) => it.finish())");
const pause = (ms) => new Promise((woken) => setTimeout(woken, ms));

// Waits for whatever a tap or a key has started to load.
const loading = new Set();
page.on("request", (request) => request.isNavigationRequest() && loading.add(request));
for (const end of ["requestfinished", "requestfailed"]) page.on(end, (request) => loading.delete(request));
async function rest() {
  do await pause(300);
  while (loading.size > 0);
  await page.waitForLoadState();
}

// Where the console's pages are: on loopback, under the path of the last session.
let home = "/console";
page.on("framenavigated", (frame) => (home = frame.url().match(/\/console\/at\/\w+/)?.[0] ?? home));

const steps = {
  open: async (url) => (await page.goto(url)).status(),
  url: () => page.url(),
  home: () => home,
  click: (name) => loaded(() => settle().then(() => control(name).click())),
  fill: (label, text) => field(label).fill(text),
  choose: (label, value) => field(label).selectOption(value),
  tick: (label) => settle().then(() => field(label).click()),
  expand: (text) => page.locator("summary", { hasText: text }).first().click(),
  upload: (label, path) => field(label).setInputFiles(path),
  reload: () => page.reload().then(() => null),
  back: () => page.goBack().then(() => null),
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
  settle,
  // At 0, a control's wait never ends, so that a test need not be quick to tap within it.
  pace: (playbackRate) => tools.send("Animation.setPlaybackRate", { playbackRate }).then(() => null),
  async middle(name) {
    await control(name).scrollIntoViewIfNeeded();
    const { x, y, width, height } = await control(name).boundingBox();
    return [x + width / 2, y + height / 2];
  },
  // Taps one spot after each of these waits, in milliseconds, whatever is there by then.
  async taps([x, y], waits) {
    for (const wait of waits) await pause(wait).then(() => page.touchscreen.tap(x, y));
    await rest();
  },
  async hold(key) {
    for (let repeats = 0; repeats < 20; repeats++) await page.keyboard.down(key).then(() => pause(30));
    await page.keyboard.up(key);
    await rest();
  },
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
