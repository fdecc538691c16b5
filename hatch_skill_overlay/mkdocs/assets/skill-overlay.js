// The view switch is plain radio buttons. This keeps its choice across live reloads, leads
// links to the view that holds their target, copies code, and reloads a served page.
(() => {
  const KEY = "skill-overlay:view";

  function choose(view) {
    const input = document.querySelector(`.so-tabs input[value="${view}"]`);
    if (input) input.checked = true;
  }

  async function copy(button) {
    const code = button.parentElement.querySelector("code");
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      // The clipboard is closed to pages that are served over plain HTTP from another machine.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 3000);
  }

  document.addEventListener(
    "click",
    ({ target }) => {
      const link = target.closest("a[href*='#']");
      if (link?.hash && link.pathname === location.pathname && link.hash !== "#so-files") {
        choose("merged");
      }
      if (target.matches(".so-copy")) copy(target);
    },
    true,
  );

  addEventListener("pagehide", () => {
    // A page with an error may have no views, and the choice is to outlast it.
    const chosen = document.querySelector(".so-tabs :checked");
    if (chosen) sessionStorage.setItem(KEY, chosen.value);
  });

  let changes, changesUrl;

  function listenForChanges() {
    // Material's instant navigation swaps pages and keeps this script, and so the last address.
    changesUrl = document.querySelector("[data-so-changes]")?.dataset.soChanges ?? changesUrl;
    changes?.close();
    // A browser has only six connections to a server, so a hidden tab gives its own back.
    if (changesUrl && !document.hidden) {
      changes = new EventSource(changesUrl);
      changes.onmessage = () => {
        changes.close();
        location.reload();
      };
    }
  }

  listenForChanges();
  document.addEventListener("visibilitychange", listenForChanges);
  window.document$?.subscribe(listenForChanges);

  if (performance.getEntriesByType("navigation")[0]?.type === "reload") {
    choose(sessionStorage.getItem(KEY));
  } else {
    sessionStorage.removeItem(KEY);
  }
})();
