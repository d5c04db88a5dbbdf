// The worker that runs Python. Its first message loads the runtime; each later one is a submission.

const MAX_OUTPUT_LENGTH = 5000;
const MODULE_DIRECTORY = "/home/checker";
// NumPy imports these on first use, which would otherwise count towards a run's time.
const SETUP_CODE = `
import sys
import numpy.ma, numpy.random
sys.path.insert(0, "${MODULE_DIRECTORY}")
from facefuse_lib.viz.submission import check_submission

def run_submission(*arguments):
    try:
        return check_submission(*arguments)
    finally:
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        sys.stdout.flush()
        sys.stderr.flush()

run_submission`;

const decoder = new TextDecoder();
let runSubmission;
let outputLength = 0;

const reportError = (error) => postMessage({ error: String(error) });

// Output is sent as it is printed, so that the page has it even if the run times out.
function write(bytes) {
  if (outputLength <= MAX_OUTPUT_LENGTH) {
    const text = decoder.decode(bytes, { stream: true });
    postMessage({ output: text.slice(0, MAX_OUTPUT_LENGTH - outputLength) });
    outputLength += text.length;
    if (outputLength > MAX_OUTPUT_LENGTH) postMessage({ output: "\n[Further output is not shown.]" });
  }
  return bytes.length;
}

async function loadRuntime({ url, modules }) {
  // If its WebAssembly file does not load, Pyodide logs a warning and never settles its promise.
  const { instantiateStreaming } = WebAssembly;
  WebAssembly.instantiateStreaming = (...args) => {
    const instance = instantiateStreaming(...args);
    instance.catch(reportError);
    return instance;
  };
  const { loadPyodide } = await import(`${url}pyodide.mjs`);
  const pyodide = await loadPyodide({ indexURL: url, packages: ["numpy"] });
  for (const [name, source] of Object.entries(modules)) {
    const path = `${MODULE_DIRECTORY}/${name.replaceAll(".", "/")}.py`;
    pyodide.FS.mkdirTree(path.slice(0, path.lastIndexOf("/")));
    pyodide.FS.writeFile(path, source);
  }
  pyodide.setStdin({ error: true });
  pyodide.setStdout({ write, isatty: true });
  pyodide.setStderr({ write, isatty: true });
  runSubmission = pyodide.runPython(SETUP_CODE);
  return {};
}

function checkSubmission({ source, functionName, record }) {
  outputLength = 0;
  const result = runSubmission(source, functionName, record);
  const [isCorrect, feedback] = result.toJs();
  result.destroy();
  return { isCorrect, feedback };
}

onmessage = async ({ data }) => {
  try {
    postMessage({ result: runSubmission ? checkSubmission(data) : await loadRuntime(data) });
  } catch (error) {
    reportError(error?.message ?? error);
  }
};
