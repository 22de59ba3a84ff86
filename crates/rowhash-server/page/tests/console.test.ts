// The console in headless Chromium, against the binary.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { after, before, type TestContext, test } from "node:test";
import type { Browser, Locator, Page } from "playwright-core";
import { launch, PASSWORD, serve } from "./served";

const MARKUP = "<img src=x onerror=document.title=1><b>x</b>";
const SALES = `CREATE MULTISET TABLE sales AS (SELECT day_of_calendar AS id, day_of_week AS weekday, 1 AS store
  FROM Sys_Calendar.CALENDAR WHERE day_of_calendar <= 7000) WITH DATA PRIMARY INDEX (store);`;
const MARKED = `CREATE MULTISET TABLE "${MARKUP}" ("${MARKUP}" VARCHAR(99));
  INSERT INTO "${MARKUP}" VALUES ('${MARKUP}'), ('${MARKUP}');`;

let browser: Browser;
let four: Awaited<ReturnType<typeof serve>>;

before(async () => {
  [browser, four] = await Promise.all([launch(), serve(4, SALES + MARKED)]);
});
after(() => Promise.all([browser.close(), four.stop()]));

/** The test fails if the page throws, breaks its policy or asks another server for anything. */
async function open(context: TestContext, url = four.url): Promise<Page> {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Policy|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  context.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

const button = (within: Page | Locator, name: string) => within.getByRole("button", { name }).first();
const go = (page: Page, name: string) => page.getByRole("link", { name, exact: true }).click();
const sees = (within: Page | Locator, text: string | RegExp) =>
  within.getByText(text).filter({ visible: true }).first().waitFor();
const editor = (page: Page) => page.getByRole("textbox", { name: "SQL" });

async function logOn(page: Page, password = PASSWORD): Promise<Page> {
  await page.getByLabel("Password").fill(password);
  await button(page, "Log on").click();
  return page;
}

async function start(page: Page, sql: string) {
  // Typing over coloured text makes Chromium itself try an inline style, which the policy reports.
  await editor(page).press("ControlOrMeta+a");
  await page.keyboard.press("Delete");
  await page.keyboard.insertText(sql);
  await page.keyboard.press("ControlOrMeta+Enter");
}

async function run(page: Page, sql: string) {
  await Promise.all([page.waitForResponse("**/api/run"), start(page, sql)]);
  await page.locator('.outcome[aria-busy="false"]').waitFor();
}

test("a user logs on, stays so over a reload, and logs off", async (context) => {
  const page = await logOn(await open(context), "a guess");
  await sees(page.getByRole("alert"), "the user name or password is not valid");
  await logOn(page);
  await run(page, "CREATE VOLATILE TABLE mine (a INT); SELECT 1");
  await page.reload();
  await sees(editor(page), "mine");
  await run(page, "SELECT COUNT(*) + 42 AS n FROM mine");
  await sees(page.locator(".grid"), "42");
  await button(page, "Log off").click();
  await page.getByLabel("Password").waitFor();
  assert.equal(await page.evaluate("sessionStorage.length + document.cookie.length"), 0);
});

test("a query shows its rows, and its plan a bar for each AMP", async (context) => {
  const page = await logOn(await open(context));
  await run(page, "SELECT id, RANK() OVER (PARTITION BY weekday ORDER BY id) AS place, NULL FROM sales ORDER BY 1");
  await sees(page.locator("output"), /First 1,000 of 7,000 rows .* rows moved/);
  assert.deepEqual(await page.locator(".grid tbody tr").nth(7).locator("td").allTextContents(), ["8", "2", "NULL", ""]);
  await page.locator(".grid").evaluate((grid) => grid.scrollTo(0, grid.scrollHeight));
  await page.getByRole("rowheader", { name: "1000" }).waitFor();

  await page.getByRole("tab", { name: "Plan" }).click();
  await sees(page.locator(".label"), /[\d,]+ moved/);
  assert.equal(await page.locator('.step .bars[data-bars="4"]').count(), 2);
  await button(page, "Redistributed by").click();
  const step = page.getByRole("complementary", { name: "Step" });
  await sees(step, "redistributed by the hash code");
  const perAmp = await step.locator(".chart").first().locator(".axis b").allTextContents();
  assert.equal(
    perAmp.reduce((rows, text) => rows + Number(text.replace(",", "")), 0),
    7000,
  );

  await button(page, "Explain").click();
  await sees(page.locator(".step"), "about 7,000 rows");
});

test("an error is marked in the editor, and names are completed", async (context) => {
  const page = await logOn(await open(context));
  await run(page, "SELECT 1;\nSELECT weekdya FROM sales");
  await sees(page.getByRole("alert"), /line 2, column 8: column "weekdya" does not exist/);
  assert.equal(await page.locator(".fault").textContent(), "weekdya");
  await editor(page).fill("");
  await page.keyboard.type("SELECT * FROM sal");
  await page.getByRole("option", { name: "sales", exact: true }).filter({ visible: true }).click();
  await page.keyboard.type(" WHERE week");
  await page.getByRole("option", { name: "weekday" }).waitFor();
});

test("skew shows at 216 AMPs, and the advisor's statement cures it", async (context) => {
  const many = await serve(216, SALES);
  context.after(many.stop);
  const page = await logOn(await open(context, many.url));
  await go(page, "Tables");
  const table = page.getByRole("complementary", { name: "Table" });
  await sees(table.locator(".badge.poor"), "Skew 99.5%");
  await sees(table, /Fullest: AMP \d+, 7,000 rows/);
  assert.equal(await table.locator(".bars").getAttribute("data-bars"), "216");

  await table.getByRole("link", { name: "Advise" }).click();
  await button(page, "Rank keys").click();
  await sees(page.getByRole("region", { name: "Advice" }), "The best primary index for sales is (id)");
  await button(page, "Open in editor").click();
  await button(page, "Run").click();
  await sees(page, "ALTER TABLE: Done");
  await go(page, "Tables");
  await sees(table, "216 of 216");
  await go(page, "Nodes");
  await sees(page, "Healthy");
  assert.equal(await page.locator(".amps .good").count(), 216);
});

test("a workload gets proposals", async (context) => {
  const page = await logOn(await open(context));
  await go(page, "Advisor");
  await page.getByRole("tab", { name: "Workload" }).click();
  await page
    .getByRole("textbox", { name: "Workload" })
    .fill("SELECT COUNT(*) FROM sales a JOIN sales b ON a.id = b.id;");
  await button(page, "Propose a design").click();
  await sees(page.getByRole("region", { name: "Proposal" }), /ALTER TABLE .*sales.* PRIMARY INDEX \(id\)/);
});

test("a key is followed to its AMP", async (context) => {
  const page = await logOn(await open(context));
  await go(page, "Row hash");
  await sees(page.getByRole("region", { name: "Row hash" }), "79B69E37");
  await sees(page.getByRole("region", { name: "Bucket" }), "498,537");
  await page.getByLabel("Value 1").fill("one");
  await sees(page.getByRole("alert"), "one");
});

test("a request that waits for a lock is cancelled from another session", async (context) => {
  const [holder, waiter] = [await logOn(await open(context)), await logOn(await open(context))];
  await run(holder, "BT; LOCKING TABLE sales FOR WRITE");
  await sees(holder, "In a transaction");
  await start(waiter, "SELECT COUNT(*) FROM sales");
  await go(holder, "Requests");
  await button(holder.getByRole("row").filter({ hasText: "Blocked" }), "Cancel").click();
  await sees(waiter.getByRole("alert"), "the request was cancelled");
  await button(holder, "Log off").click();
  await run(waiter, "SELECT COUNT(*) FROM sales");
  await sees(waiter.locator(".grid"), "7000");
});

test("markup in a name or a value stays text in every view", async (context) => {
  const page = await logOn(await open(context));
  const staysText = async (within: Locator) => {
    await sees(within, MARKUP);
    // CodeMirror has an empty image of its own beside an editor's hint.
    assert.equal(await page.locator("main img:not(.cm-widgetBuffer)").count(), 0);
    assert.equal(await page.title(), "rowhash");
  };
  await run(page, `SELECT * FROM "${MARKUP}" WHERE "${MARKUP}" LIKE '<%'`);
  await staysText(page.locator(".grid thead"));
  await staysText(page.locator(".grid tbody"));
  await page.getByRole("tab", { name: "Plan" }).click();
  await staysText(page.locator(".step"));
  await run(page, `SELECT "no ${MARKUP}" FROM sales`);
  await staysText(page.getByRole("alert"));
  await go(page, "Requests");
  await staysText(page.getByRole("table", { name: "Query log" }));
  await go(page, "Tables");
  await button(page, MARKUP).click();
  const table = page.getByRole("complementary", { name: "Table" });
  await staysText(table);
  await button(table, "Definition").click();
  await button(page, "Run").click();
  await staysText(page.locator("pre.text"));
  await go(page, "Row hash");
  await page.getByRole("textbox", { name: MARKUP }).fill(MARKUP);
  await staysText(page.getByRole("region", { name: "Value" }));
  await go(page, "Advisor");
  await button(page, "Rank keys").click();
  await staysText(page.getByRole("complementary", { name: "Candidate" }).getByRole("table"));
});

test("a page of another origin can neither call the console nor frame it", async (context) => {
  const other = createServer((_, response) => {
    response.setHeader("Content-Type", "text/html").end(`<iframe src="${four.url}"></iframe>`);
  }).listen(0, "127.0.0.1");
  await once(other, "listening");
  const page = await browser.newPage();
  context.after(() => page.close().then(() => other.close()));
  await page.goto(`http://127.0.0.1:${(other.address() as AddressInfo).port}/`);
  assert.equal(await page.frameLocator("iframe").getByLabel("Password").count(), 0);
  const body = JSON.stringify({ user: "dbc", password: PASSWORD });
  const logon = { url: `${four.url}api/logon`, body };
  const outcome = await page.evaluate(
    ({ url, body }) =>
      fetch(url, { method: "POST", body, headers: { "Content-Type": "application/json" } }).then(
        () => "answered",
        () => "refused",
      ),
    logon,
  );
  assert.equal(outcome, "refused");
});
