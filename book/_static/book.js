// Phones hide their scroll bars, so whatever is wider than the page says that it scrolls.
document.addEventListener("DOMContentLoaded", () => {
  const boxes = "div.math, .pst-scrollable-table-container, .wide-figure, .highlight pre";
  for (const box of document.querySelectorAll(`article :is(${boxes})`)) {
    const hint = document.createElement("div");
    hint.className = "scroll-hint";
    hint.textContent = "Scroll sideways for more →";
    hint.hidden = true;
    box.before(hint);
    const check = () => {
      hint.hidden = box.scrollWidth <= box.clientWidth + 2;
      if (!hint.hidden) box.classList.add("scrolls");
      box.tabIndex = hint.hidden ? -1 : 0;
    };
    // The box changes its size when a formula is typeset in it, or a fold opens around it.
    new ResizeObserver(check).observe(box);
  }
});

// On a phone the contents are a drawer, which would hide the section that a tap leads to.
document.addEventListener("click", ({ target }) => {
  target.closest("dialog[id$=sidebar-modal] a[href]")?.closest("dialog").close();
});

// Sphinx would quote a search result from the whole page, with its buttons and its contents.
document.addEventListener("DOMContentLoaded", () => {
  const furniture = "script, style, .headerlink, .toctree-wrapper, .plaything, div.math";
  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    page.querySelectorAll(furniture).forEach((node) => node.remove());
    const part = page.getElementById(anchor?.slice(1)) ?? page.querySelector("article");
    part.querySelector(":is(h1, h2, h3, h4)")?.remove(); // The result's link says the same.
    return part.textContent.replace(/\s+/g, " ").trim();
  };
});
