// The view switch is plain radio buttons. This keeps its choice across live reloads, leads
// links to the view that holds their target, and copies the raw file.
(() => {
  const key = () => `skill-overlay:${location.pathname}`;
  const radio = (view) => document.querySelector(`.so-tabs input[value="${view}"]`);

  function choose(view) {
    const input = radio(view);
    if (!input) return;
    input.checked = true;
    sessionStorage.setItem(key(), view);
  }

  async function copy(button) {
    const code = button.closest(".so-panel").querySelector("code");
    const status = button.parentElement.querySelector("[role=status]");
    try {
      await navigator.clipboard.writeText(code.textContent);
      status.textContent = "Copied";
    } catch {
      // The clipboard is closed to pages that are served over plain HTTP from another machine.
      getSelection().selectAllChildren(code);
      status.textContent = "Selected: copy it with the keyboard";
    }
    setTimeout(() => (status.textContent = ""), 3000);
  }

  document.addEventListener("change", ({ target }) => {
    if (target.name === "so-view") choose(target.value);
  });

  document.addEventListener(
    "click",
    ({ target }) => {
      const link = target.closest("a[href*='#']");
      if (link?.pathname === location.pathname) choose("merged");
      if (target.matches(".so-copy button")) copy(target);
    },
    true,
  );

  const restore = () => choose(sessionStorage.getItem(key()) ?? "merged");
  // Material's instant navigation swaps pages without loading this script again.
  if (window.document$) window.document$.subscribe(restore);
  else restore();
})();
