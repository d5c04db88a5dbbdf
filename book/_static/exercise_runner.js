// Runs submissions one at a time in a worker, which is replaced after a timeout or a crash.

class ExerciseRunner {
  static LOAD_TIMEOUT_SECONDS = 300;
  static RUN_TIMEOUT_SECONDS = 5;
  static SITE_URL = new URL("..", document.currentScript.src);

  #worker = null;
  #queue = Promise.resolve();

  get url() {
    return new URL(EXERCISE_RUNTIME.url, ExerciseRunner.SITE_URL);
  }

  // Resolves to {status, feedback}. The status is "correct", "incorrect" or "unavailable".
  run(submission, listeners) {
    this.#queue = this.#queue.then(() => this.#runNow(submission, listeners));
    return this.#queue;
  }

  async #runNow(submission, { onLoading, onRunning, onOutput }) {
    try {
      if (!this.#worker) {
        onLoading();
        await this.#startWorker();
      }
    } catch (error) {
      this.#stopWorker();
      return { status: "unavailable", feedback: error.message };
    }
    onRunning();
    const timeout = ExerciseRunner.RUN_TIMEOUT_SECONDS;
    try {
      const { isCorrect, feedback } = await this.#request(submission, timeout, onOutput);
      return { status: isCorrect ? "correct" : "incorrect", feedback };
    } catch (error) {
      this.#stopWorker();
      const feedback =
        error.name === "TimeoutError"
          ? `Your code was stopped after ${timeout} seconds. Does it have an endless loop?`
          : `Python crashed, and will restart when you run again.\n${error.message.slice(0, 600)}`;
      return { status: "incorrect", feedback: `✗ Not yet. ${feedback}` };
    }
  }

  async #startWorker() {
    if (this.url.protocol === "file:") {
      throw new Error("A browser cannot load it from disk. Open this site through a web server.");
    }
    // Under file:, Chromium starts a module worker only from a data: URL. Elsewhere a blob keeps
    // the page's origin, so a copy of Pyodide on the same server needs no CORS header.
    const { worker: source, modules } = EXERCISE_RUNTIME;
    const workerUrl =
      location.protocol === "file:"
        ? `data:text/javascript,${encodeURIComponent(source)}`
        : URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    this.#worker = new Worker(workerUrl, { type: "module" });
    await this.#request({ url: this.url.href, modules }, ExerciseRunner.LOAD_TIMEOUT_SECONDS);
  }

  #stopWorker() {
    this.#worker?.terminate();
    this.#worker = null;
  }

  #request(message, timeoutSeconds, onOutput) {
    let timer;
    return new Promise((resolve, reject) => {
      const timeoutError = new DOMException(`No answer in ${timeoutSeconds} s.`, "TimeoutError");
      timer = setTimeout(reject, 1000 * timeoutSeconds, timeoutError);
      this.#worker.onerror = (event) => {
        event.preventDefault();
        reject(new Error(event.message ?? "The browser did not start a worker."));
      };
      this.#worker.onmessage = ({ data }) => {
        if ("output" in data) onOutput?.(data.output);
        else if ("error" in data) reject(new Error(data.error));
        else resolve(data.result);
      };
      this.#worker.postMessage(message);
    }).finally(() => clearTimeout(timer));
  }
}
