// Lays out each of PAGES in a frame as wide as a phone and in one as wide as a desktop, and leaves
// what it finds in the body as JSON.

function inspect(frame) {
  const page = frame.contentDocument;
  const all = (selector) => [...page.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((element) => element.textContent);
  const isShown = (element) => element.getBoundingClientRect().width > 0;
  const attributes = all("*").flatMap((element) => [...element.attributes]);
  const pixels = (text) => text.getAttribute("font-size") * text.ownerSVGElement.getScreenCTM().a;
  const isCutOff = (text) => {
    const [inner, outer] = [text, text.ownerSVGElement].map((it) => it.getBoundingClientRect());
    return inner.left < outer.left - 1 || inner.right > outer.right + 1;
  };
  const labels = all("svg text").filter(isShown);
  return {
    tags: [...new Set(all("*").map((element) => element.localName))],
    handlers: attributes.map((it) => it.name).filter((name) => name.startsWith("on")),
    addresses: attributes.filter((it) => /src|href/.test(it.name)).map((it) => it.value.slice(0, 22)),
    requests: frame.contentWindow.performance.getEntriesByType("resource").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    figures: all("figure").length,
    pictures: all("svg, img").filter((it) => isShown(it) && it.naturalWidth !== 0).length,
    smallest_label: Math.min(99, ...labels.map(pixels)),
    cut_labels: labels.filter(isCutOff).map((text) => text.textContent),
    text: page.body.textContent,
    answer: texts(".answer").join(),
    warnings: texts(".warnings li"),
    rows: all("tr").map((row) => [...row.cells].map((cell) => cell.textContent).join(" ")),
    command: texts("#command").join(),
    topologies: texts(".topology"),
  };
}

const frames = PAGES.map((text) =>
  [360, 1200].map((width) => {
    const frame = Object.assign(document.createElement("iframe"), { width, srcdoc: text });
    return document.body.appendChild(frame);
  }),
);

addEventListener("load", () => {
  const found = JSON.stringify(frames.map((pair) => pair.map(inspect)));
  const escaped = (character) => "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0");
  document.documentElement.innerHTML = "<body>" + found.replace(/[<>&]|[^ -~]/g, escaped);
});
