// The box that finds a skill. Names and descriptions come from the page's links, so they answer at
// once. The skills' text comes from the site's search index, which is fetched on first use.
(() => {
  const BEFORE = 40, LENGTH = 150;
  const indexes = new Map();

  async function loadIndex(url) {
    const { docs } = await (await fetch(url)).json();
    return docs.map(({ location, title, text }) => {
      // Material's index holds HTML. A parsed document runs no script and loads nothing.
      const isHtml = text.startsWith("<p>") || !text;
      const plain = (html) => new DOMParser().parseFromString(html, "text/html").body.textContent;
      const words = isHtml && text ? plain(text) : text;
      const href = new URL(`../${location}`, url).href;
      return { href, title: isHtml ? plain(title) : title, text: words, lower: `${title} ${words}`.toLowerCase() };
    });
  }

  // The smaller the rank, the better the hit. A miss has none.
  function rankOf(link, query, hasAll) {
    const name = link.textContent.toLowerCase();
    const ranks = [name === query, name.split(":").pop() === query, name.startsWith(query), hasAll(name)];
    return [...ranks, hasAll(`${name} ${link.dataset.soAbout.toLowerCase()}`)].indexOf(true);
  }

  function element(tag, className, ...children) {
    const made = Object.assign(document.createElement(tag), { className });
    made.append(...children);
    return made;
  }

  function hitOf(name, href, place, text, words) {
    const at = Math.max(0, Math.min(...words.map((w) => text.toLowerCase().indexOf(w)).filter((i) => i >= 0), text.length));
    const start = at > BEFORE && at < text.length ? text.indexOf(" ", at - BEFORE) + 1 : 0;
    const from = start > at ? at : start;
    const excerpt = (from ? "… " : "") + text.slice(from, from + LENGTH) + (text.length > from + LENGTH ? " …" : "");
    const pattern = new RegExp(`(${words.map((w) => w.replace(/\W/g, "\\$&")).join("|")})`, "i");
    const parts = excerpt.split(pattern).map((part, i) => (i % 2 ? element("mark", "", part) : part));
    const link = Object.assign(element("a", "so-name", name), { href });
    const facts = element("p", "so-facts", link, element("span", "so-muted", place));
    return element("li", "so-card", facts, element("p", "so-description", ...parts));
  }

  function show(input, entries) {
    const query = input.value.trim().toLowerCase(), words = query.split(/\s+/);
    const hasAll = (text) => words.every((word) => text.includes(word));
    const all = [...document.querySelectorAll("a[data-so-about]")];
    const hits = new Map();
    const ranked = all.map((link) => [rankOf(link, query, hasAll), link]).filter(([rank]) => rank >= 0);
    for (const [, link] of query ? ranked.sort((a, b) => a[0] - b[0]) : []) {
      hits.set(link.href, hitOf(link.textContent, link.href, "", link.dataset.soAbout, words));
    }
    // A skill gets one hit. Its own sections come before its other files.
    const owners = new Map(all.map((link) => [link.href.replace(/(\/index)?\.html$|\/$/, ""), link]));
    const order = ({ href }) => 2 * href.includes("/files/") + !href.includes("#");
    for (const entry of query ? entries.filter((e) => hasAll(e.lower)).sort((a, b) => order(a) - order(b)) : []) {
      const link = owners.get(entry.href.replace(/(\/files\/.*|(\/index)?\.html(#.*)?|\/(#.*)?)$/, ""));
      if (!link || hits.has(link.href)) continue;
      const place = entry.title.replace(link.textContent, "").replace(/^[:/] ?/, "");
      hits.set(link.href, hitOf(link.textContent, entry.href, place, entry.text, words));
    }
    for (const link of all) link.closest("li").hidden = Boolean(query) && !hits.has(link.href);
    const [, status, list] = input.parentElement.children;
    status.textContent = query && `${hits.size || "No"} skill${hits.size === 1 ? " matches" : "s match"}.`;
    list.replaceChildren(...hits.values());
    list.hidden = !query;
  }

  document.addEventListener("input", async ({ target }) => {
    if (!target.dataset.soIndex) return;
    const url = new URL(target.dataset.soIndex, location).href;
    if (!indexes.has(url)) {
      // A site without a search plugin has no index, and the names still work.
      indexes.set(url, []);
      loadIndex(url).then((entries) => (indexes.set(url, entries), show(target, entries)), () => {});
    }
    show(target, indexes.get(url));
  });

  // The capture comes before the keys of a theme, which would take "/" for its own search.
  addEventListener("keydown", (event) => {
    const input = document.querySelector("[data-so-index]");
    const stops = [input, ...document.querySelectorAll(".so-hits a")], at = stops.indexOf(event.target);
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "/" && input && !event.target.matches("input[type=search], input[type=text], textarea")) input.focus();
    else if (event.key === "Enter" && at === 0) stops[1]?.click();
    else if (step && at >= 0) stops[at + step]?.focus();
    else return;
    event.preventDefault();
    event.stopPropagation();
  }, true);

  // A hit may lead to the page that is open, which the hits would go on hiding.
  document.addEventListener("click", ({ target }) => {
    const input = document.querySelector("[data-so-index]");
    if (input?.value && target.closest("a")?.pathname === location.pathname) {
      input.value = "";
      show(input, []);
    }
  }, true);
})();
