// The editor, buttons and feedback of each code exercise, and the chapter's progress.
{
  const TEMPLATE = `
    <div class="exercise-editor"></div>
    <pre class="exercise-printed-code"></pre>
    <div class="exercise-toolbar">
      <button type="button" class="exercise-run">Run</button>
      <button type="button" class="exercise-reset">Reset</button>
      <button type="button" class="exercise-restore" hidden>Restore my code</button>
      <span class="exercise-done" hidden>✓ Done</span>
      <span class="exercise-keys">Shift+Enter runs. Esc, then Tab, leaves the editor.</span>
    </div>
    <p class="exercise-notice"></p>
    <p class="exercise-unsaved" hidden>
      This browser does not let the page save your code. Copy it before you leave.
    </p>
    <pre class="exercise-output" role="group" aria-label="Printed output" tabindex="0"></pre>
    <div class="exercise-feedback" role="status"></div>`;
  // Each of these would load a further script. Without them, the browser's own shortcuts work.
  const UNUSED_COMMANDS = [
    ...["find", "replace", "gotoline", "showSettingsMenu", "openCommandPalette"],
    ...["goToNextError", "goToPreviousError"],
  ];
  const runner = new ExerciseRunner();

  class CodeExercise {
    constructor(element) {
      this.element = element;
      this.content = JSON.parse(element.querySelector("script").textContent);
      // The path separates chapters, and courses that share a host or are opened from disk.
      const path = location.pathname.replace(/\.html$/, "");
      this.storageKey = `facefuse-exercise:${path}:${element.dataset.exercise}`;
      const heading = element.closest("section")?.querySelector("h3, h4")?.firstChild.textContent;
      this.title = heading?.match(/^Exercise \d+/)?.[0] ?? this.content.functionName;

      element.id = `code-exercise-${element.dataset.exercise}`;
      element.insertAdjacentHTML("beforeend", TEMPLATE);
      element.closest(".cell").replaceWith(element);
      this.getPart("notice").textContent =
        `The first Run loads Python (Pyodide, up to 20 MB) from ${runner.url.host || "this site"}. ` +
        "Your code stays in your browser.";
      this.editor = this.createEditor();
      this.load();
      this.editor.session.getUndoManager().reset();
      this.editor.on("change", () => this.isShowing || this.save({ code: this.editor.getValue() }));
      this.getPart("run").onclick = () => this.run();
      this.getPart("reset").onclick = () => this.reset();
      this.getPart("restore").onclick = () => this.replaceCode(this.state.backup);
      addEventListener("storage", ({ key }) => key === this.storageKey && this.load());
    }

    getPart(name) {
      return this.element.querySelector(`.exercise-${name}`);
    }

    createEditor() {
      const editor = ace.edit(this.getPart("editor"), {
        mode: "ace/mode/python",
        minLines: 6,
        maxLines: Infinity,
        wrap: true,
        tabSize: 4,
        useSoftTabs: true,
        newLineMode: "unix",
        showPrintMargin: false,
        showFoldWidgets: false,
        highlightActiveLine: false,
        enableKeyboardAccessibility: true,
        textInputAriaLabel: `Python code for ${this.title}`,
      });
      editor.renderer.setScrollMargin(8, 8);
      editor.commands.removeCommands(Object.fromEntries(UNUSED_COMMANDS.map((name) => [name, name])));
      const bindKey = { win: "Shift-Enter|Ctrl-Enter", mac: "Shift-Enter|Command-Enter" };
      editor.commands.addCommand({ name: "run", bindKey, exec: () => this.run() });
      return editor;
    }

    // `code` is null while the stub is unedited, so that a revised stub reaches the reader.
    // `backup` is the code that Reset replaced.
    load() {
      this.state = { code: null, backup: null, isDone: false };
      try {
        Object.assign(this.state, JSON.parse(localStorage.getItem(this.storageKey)));
      } catch {
        // Storage is disabled, or the entry is not JSON. `save` reports the first.
      }
      this.show();
    }

    save(changes) {
      Object.assign(this.state, changes);
      if (this.state.code === this.content.stub) this.state.code = null;
      try {
        localStorage.setItem(this.storageKey, JSON.stringify(this.state));
        this.getPart("unsaved").hidden = true;
      } catch {
        this.getPart("unsaved").hidden = false;
      }
      this.show();
    }

    show() {
      const code = this.state.code ?? this.content.stub;
      if (code !== this.editor.getValue()) {
        this.isShowing = true;
        this.editor.setValue(code, 1);
        this.isShowing = false;
      }
      this.getPart("printed-code").textContent = code;
      this.getPart("restore").hidden = this.state.backup === null;
      this.getPart("done").hidden = !this.state.isDone;
      this.element.dispatchEvent(new Event("exercisechange", { bubbles: true }));
    }

    reset() {
      if (this.state.code !== null) this.replaceCode(null);
    }

    // Swap, so that neither Reset nor Restore discards what is in the editor.
    replaceCode(code) {
      this.save({ code, backup: this.state.code, isDone: false });
      this.getPart("output").textContent = "";
      this.showFeedback("", "");
      if (this.state.backup === null) this.getPart("reset").focus(); // Restore is now hidden.
    }

    showFeedback(status, ...content) {
      this.element.dataset.status = status;
      this.getPart("feedback").replaceChildren(...content.filter(Boolean));
    }

    async run() {
      if (this.isRunning) return;
      this.isRunning = true;
      this.getPart("run").ariaDisabled = "true"; // `disabled` would drop the keyboard's focus.
      this.getPart("output").textContent = "";
      this.showFeedback("busy", "Waiting for Python…");
      const source = this.editor.getValue();
      const { functionName, record } = this.content;
      const { status, feedback } = await runner.run(
        { source, functionName, record },
        {
          onLoading: () => this.showFeedback("busy", "Loading Python…"),
          onRunning: () => this.showFeedback("busy", "Running…"),
          onOutput: (text) => text && this.getPart("output").append(text),
        },
      );
      if (status === "unavailable") {
        this.showFeedback(status, ...describeLoadFailure(feedback));
      } else {
        this.showFeedback(status, feedback);
        if (source === this.editor.getValue()) this.save({ isDone: status === "correct" });
        document.querySelectorAll(".exercise-notice").forEach((notice) => (notice.hidden = true));
      }
      this.getPart("run").ariaDisabled = null;
      this.isRunning = false;
    }
  }

  function createElement(tag, properties) {
    return Object.assign(document.createElement(tag), properties);
  }

  function describeLoadFailure(reason) {
    const button = document.querySelector("a.btn-download-source-button");
    const path = `_sources/${DOCUMENTATION_OPTIONS.pagename}.ipynb`;
    const link = createElement("a", {
      href: button?.href ?? new URL(path, ExerciseRunner.SITE_URL),
      download: button?.download ?? "",
      textContent: "download this chapter's notebook",
    });
    return [
      `Python could not be loaded from ${runner.url}. Check your connection and run again, or `,
      link,
      " and do the exercise in JupyterLab.",
      createElement("small", { textContent: reason.trim().split("\n").at(-1).slice(0, 300) }),
    ];
  }

  function showProgress(progress, exercises) {
    const doneCount = exercises.filter(({ state }) => state.isDone).length;
    const links = exercises.map(({ element, state, title }) =>
      createElement("a", { href: `#${element.id}`, textContent: `${state.isDone ? "✓" : "○"} ${title}` }),
    );
    progress.replaceChildren(`Code exercises: ${doneCount} of ${exercises.length} done`, ...links);
  }

  const exercises = [...document.querySelectorAll("[data-exercise]")].map(
    (element) => new CodeExercise(element),
  );
  const progress = createElement("p", { className: "exercise-progress" });
  const firstElement = exercises[0].element;
  const sectionHeading = firstElement.closest("section:has(> h2)")?.querySelector("h2");
  if (sectionHeading) sectionHeading.after(progress);
  else firstElement.before(progress);
  addEventListener("exercisechange", () => showProgress(progress, exercises));
  showProgress(progress, exercises);
}
