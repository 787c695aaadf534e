// Draws digits on the page in headless Chromium. Then checks and times the network beside onnxruntime-web.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { gzipSync } from "node:zlib";
import { chromium } from "playwright-core";
import sirv from "sirv";

const [ALL, LEARNED] = [1797, 1200];
const ORT = "node_modules/onnxruntime-web/dist";
const arc = (x, y, width, height, from, to) =>
  Array.from({ length: 17 }, (_, step) => {
    const angle = ((from + ((to - from) * step) / 16) * Math.PI) / 180;
    return [x + width * Math.cos(angle), y + height * Math.sin(angle)];
  });
const DRAWINGS = {
  0: [arc(140, 140, 60, 100, 0, 360)],
  2: [[...arc(130, 90, 50, 50, 180, 390), [80, 240], [200, 240]]],
  3: [[...arc(130, 90, 55, 50, 200, 450), ...arc(130, 190, 60, 50, 270, 520)]],
  4: [[[140, 40], [70, 170], [210, 170]], [[170, 100], [160, 250]]],
  6: [[[160, 40], [100, 110], ...arc(140, 195, 55, 48, 180, -180)]],
  // A small one in a corner must be scaled and centred.
  7: [[[20, 20], [70, 20], [40, 100]], [[35, 60], [75, 60]]],
};

async function draw(page, strokes) {
  await page.click("button");
  const box = await page.locator("canvas").boundingBox();
  for (const stroke of strokes) {
    await page.mouse.move(box.x + stroke[0][0], box.y + stroke[0][1]);
    await page.mouse.down();
    for (const [x, y] of stroke) await page.mouse.move(box.x + x, box.y + y);
    await page.mouse.up();
  }
}

// This runs in the page. Each engine gets the same pixels, and gives a new array of scores.
async function race({ pixels, ortFolder }) {
  const timed = async (job) => {
    const start = performance.now();
    return [await job(), performance.now() - start];
  };
  const images = Uint8Array.from(pixels);
  const started = (load) => timed(() => load().then(async (engine) => (await engine(images.slice(0, 64)), engine)));
  const [ours, ourStart] = await started(async () => (await import("./digits.js")).load("digits.wasm"));
  const [theirs, theirStart] = await started(async () => {
    const ort = await import(`/${ortFolder}/ort.wasm.min.mjs`);
    ort.env.wasm.numThreads = 1;
    const session = await ort.InferenceSession.create("/digits.onnx");
    const input = (batch) => new ort.Tensor("uint8", batch, [batch.length / 64, 8, 8]);
    return async (batch) => (await session.run({ images: input(batch) })).scores.data;
  });
  const milliseconds = { "load and first result": [ourStart, theirStart] };
  for (const [count, calls] of [[1, 2000], [images.length / 64, 6]]) {
    const [batch, rounds] = [images.slice(0, 64 * count), [[], []]];
    for (let round = 0; round < 9; round++) {
      for (const [which, engine] of [ours, theirs].entries()) {
        const [, total] = await timed(async () => {
          for (let call = 0; call < calls; call++) await engine(batch);
        });
        rounds[which].push(total / calls);
      }
    }
    milliseconds[`a batch of ${count}`] = rounds.map((times) => times.sort((a, b) => a - b)[4]);
  }
  return { scores: [[...ours(images)], [...(await theirs(images))]], milliseconds };
}

const server = createServer(sirv(".", { dev: true })).listen(0, "127.0.0.1");
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
try {
  const page = await browser.newPage();
  page.on("pageerror", (error) => assert.fail(error));
  const address = `http://127.0.0.1:${server.address().port}`;
  await page.goto(`${address}/page/index.html`);
  await page.getByText("Draw in the box.").waitFor();
  for (const [digit, strokes] of Object.entries(DRAWINGS)) {
    await draw(page, strokes);
    assert.equal(await page.textContent("#status"), `That is a ${digit}.`);
    assert.ok(await page.locator("meter").nth(Number(digit)).evaluate((meter) => meter.value > 0.5));
  }
  if (process.argv[2]) await page.screenshot({ path: process.argv[2] });
  await page.click("button");
  assert.equal(await page.textContent("#status"), "Draw in the box.");

  // Both files end with their bytes, so their last rows need no parser.
  const unseen = (name, width) => readFileSync(`../data/digits/${name}.npy`).subarray((LEARNED - ALL) * width);
  await page.goto(`${address}/page/digits.js`);
  const { scores, milliseconds } = await page.evaluate(race, { pixels: [...unseen("images", 64)], ortFolder: ORT });
  const [[ours, theirs], labels] = [scores, unseen("labels", 1)];
  assert.equal(ours.length, 10 * labels.length);
  assert.ok(ours.every((score, at) => Math.abs(score - theirs[at]) < 1e-4), "the scores differ from onnxruntime-web's");
  const isRight = (label, row) => ours[10 * row + label] === Math.max(...ours.slice(10 * row, 10 * row + 10));
  const right = labels.filter(isRight).length;
  assert.ok(right > 0.95 * labels.length, `only ${right} digits are right`);

  console.log(`Chromium ${browser.version()}: ${right} of ${labels.length} unseen digits are right`);
  const downloads = [
    ["page/digits.wasm", "page/digits.js"],
    ["digits.onnx", ...["ort.wasm.min.mjs", "ort-wasm-simd-threaded.mjs", "ort-wasm-simd-threaded.wasm"].map((name) => `${ORT}/${name}`)],
  ];
  const kilobytes = (pack) => downloads.map((files) => files.reduce((sum, file) => sum + pack(readFileSync(file)).length / 1000, 0));
  const table = { "download, kB": kilobytes((bytes) => bytes), "with gzip, kB": kilobytes(gzipSync) };
  for (const [name, times] of Object.entries(milliseconds)) table[`${name}, ms`] = times;
  const row = ([ours, theirs]) => ({ shapewise: +ours.toPrecision(3), "onnxruntime-web": +theirs.toPrecision(3), ratio: +(theirs / ours).toFixed(2) });
  console.table(Object.fromEntries(Object.entries(table).map(([name, pair]) => [name, row(pair)])));
} finally {
  await browser.close();
  server.close();
}
