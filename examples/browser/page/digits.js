// Loads the module, and gives a function from the 64 pixels of each image to its 10 scores.
export async function load(url) {
  const { instance } = await WebAssembly.instantiateStreaming(fetch(url));
  const { memory, images, classify } = instance.exports;
  return (pixels) => {
    // A call may grow the memory, which ends all views of it. So each view is made after its call.
    const count = pixels.length / 64;
    const input = images(count);
    new Uint8Array(memory.buffer, input, 64 * count).set(pixels);
    const output = classify();
    if (output === 0) throw new Error("the network ran out of memory");
    return new Float32Array(memory.buffer, output, 10 * count).slice();
  };
}
