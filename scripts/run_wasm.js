// Runs a Rust test program for wasm32-unknown-unknown. It cannot print, so a failing test shows as
// a trap, whose stack has the test's name.
const bytes = require("node:fs").readFileSync(process.argv[2]);
Error.stackTraceLimit = 40;
WebAssembly.instantiate(bytes).then(({ instance }) => {
  process.exitCode = instance.exports.main();
  console.log(process.exitCode === 0 ? "the tests passed" : "the tests failed");
});
