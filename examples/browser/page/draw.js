import { load } from "./digits.js";

const [canvas, status, list] = ["canvas", "#status", "#scores"].map((name) => document.querySelector(name));
const rows = Array.from({ length: 10 }, (_, digit) => {
  const row = list.appendChild(document.createElement("label"));
  row.append(digit, document.createElement("meter"), document.createElement("span"));
  return row;
});
let strokes = [];

// Draws the strokes with a pen of this width, after `place` has moved each point.
function paint(context, width, place) {
  context.clearRect(0, 0, context.canvas.width, context.canvas.height);
  Object.assign(context, { lineWidth: width, lineCap: "round", lineJoin: "round" });
  for (const stroke of strokes) {
    context.beginPath();
    [stroke[0], ...stroke].forEach((point) => context.lineTo(...place(point)));
    context.stroke();
  }
}

// The network learned from digits that fill the height of a 32 by 32 bitmap, and at most 22 of its
// columns. Each of its pixels counts the ink in a block of 4 by 4.
function pixels() {
  const [side, widest, pen] = [32, 22, 5];
  const [[middleX, width], [middleY, height]] = [0, 1].map((axis) => {
    const all = strokes.flat().map((point) => point[axis]);
    const [least, most] = [Math.min, Math.max].map((pick) => all.reduce((a, b) => pick(a, b)));
    return [(least + most) / 2, Math.max(most - least, 1)];
  });
  const scaleY = (side - pen) / height;
  const scaleX = Math.min(scaleY, (widest - pen) / width);
  const bitmap = new OffscreenCanvas(side, side).getContext("2d");
  paint(bitmap, pen, ([x, y]) => [side / 2 + (x - middleX) * scaleX, side / 2 + (y - middleY) * scaleY]);
  const [colours, counts] = [bitmap.getImageData(0, 0, side, side).data, new Uint8Array(64)];
  for (let at = 0; at < side * side; at++) {
    const [row, column] = [Math.floor(at / side), at % side];
    counts[(row >> 2) * 8 + (column >> 2)] += colours[4 * at + 3] > 127;
  }
  return counts;
}

const classify = await load("digits.wasm").catch((error) => {
  status.textContent = `The network did not load: ${error.message}`;
  throw error;
});

function update() {
  paint(canvas.getContext("2d"), 24, (point) => point);
  const scores = strokes.length ? classify(pixels()) : new Float32Array(10);
  scores.forEach((score, digit) => {
    rows[digit].querySelector("meter").value = score;
    rows[digit].querySelector("span").textContent = `${Math.round(100 * score)}%`;
  });
  status.textContent = strokes.length ? `That is a ${scores.indexOf(Math.max(...scores))}.` : "Draw in the box.";
}

canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  strokes.push([[event.offsetX, event.offsetY]]);
  update();
};
canvas.onpointermove = (event) => {
  if (!canvas.hasPointerCapture(event.pointerId)) return;
  strokes.at(-1)?.push([event.offsetX, event.offsetY]);
  update();
};
document.querySelector("button").onclick = () => {
  strokes = [];
  update();
};
update();
