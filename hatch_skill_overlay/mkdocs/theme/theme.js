// This runs before the page is drawn, so that the chosen colours never flash.
const root = document.documentElement;
root.style.colorScheme = localStorage.getItem("skill-overlay:colours") ?? "";

addEventListener("click", ({ target }) => {
  if (target.id !== "colours") return;
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = usual === "dark" ? "light" : "dark";
  root.style.colorScheme = root.style.colorScheme === other ? "" : other;
  localStorage.setItem("skill-overlay:colours", root.style.colorScheme);
});

// Each list is open where it has a column of its own. The widths are those of theme.css.
function fitLists() {
  for (const [name, width] of [["skills", "50rem"], ["contents", "76rem"]]) {
    const list = document.querySelector(`details.${name}`);
    const hasColumn = matchMedia(`(min-width: ${width})`);
    if (list) (hasColumn.onchange = () => (list.open = hasColumn.matches))();
  }
  const [skills, current] = [".skills", ".skills [aria-current]"].map((s) => document.querySelector(s));
  if (current) skills.scrollTop = current.offsetTop - skills.clientHeight / 2;
}
