const cards = [...document.querySelectorAll(".queue figure:has(input)")];
const labelOf = (card) => card.querySelector("input").value.trim();
let isSaved = true;

function show() {
  for (const card of cards) {
    card.classList.toggle("done", Boolean(labelOf(card)));
    for (const button of card.querySelectorAll("button")) button.ariaPressed = button.value === labelOf(card);
  }
  const done = cards.filter(labelOf).length;
  document.querySelector("#count").textContent = `${done} of ${cards.length} labelled`;
  document.querySelector("#save").disabled = !done;
}

function changed() {
  isSaved = false;
  show();
}

for (const card of cards) {
  const input = card.querySelector("input");
  input.addEventListener("input", changed);
  for (const button of card.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      input.value = input.value === button.value ? "" : button.value;
      changed();
    });
  }
}

// As in the package's other CSV files, text that a spreadsheet would run gets a leading apostrophe.
const inert = (text) => (/^(?![+-]\d+(\.\d+)?$)[=+\-@]/.test(text) ? `'${text}` : text);
const quoted = (text) => `"${inert(text).replaceAll('"', '""')}"`;

document.querySelector("#save").addEventListener("click", () => {
  const rows = cards.filter(labelOf).map((card) => [card.dataset.file, labelOf(card)].map(quoted).join(","));
  const file = new Blob(["\ufeff", ["path,label", ...rows, ""].join("\r\n")], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "labels.csv" }).click();
  isSaved = true;
});
addEventListener("beforeunload", (event) => isSaved || event.preventDefault());
addEventListener("pageshow", show);
