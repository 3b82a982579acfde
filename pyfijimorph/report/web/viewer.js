// The dialog that sample links open. It shows the full-size image from report-images/ or, if that
// directory is missing, the sample's thumbnail.

const samples = JSON.parse(document.getElementById("samples").textContent);
const viewer = document.getElementById("viewer");
const channelSelect = document.getElementById("viewer-channel");
const outlinesCheckbox = document.getElementById("viewer-outlines");
const viewport = new Viewport(document.getElementById("viewport"), renderDetails);
let currentIndex = -1;
let loadMessage = "";

// Decode base64, zlib-compressed bytes to a typed array of the class `ArrayType`.
async function decodeArray(text, ArrayType) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new ArrayType(await new Response(stream).arrayBuffer());
}

// Decode the run-length encoded labels, the colours and the measurements in `data`.
async function decodeObjects(data) {
  const runs = await decodeArray(data.runs, Int32Array);
  const labels = new Int32Array(data.size[0] * data.size[1]);
  for (let index = 0, start = 0; index < runs.length; start += runs[index + 1], index += 2) {
    labels.fill(runs[index], start, start + runs[index + 1]);
  }
  const rgb = data.colours && (await decodeArray(data.colours, Uint8Array));
  const packColour = (_, index) =>
    0xff000000 | (rgb[3 * index + 2] << 16) | (rgb[3 * index + 1] << 8) | rgb[3 * index];
  const colours = rgb ? new Uint32Array(rgb.length / 3).map(packColour) : null;
  const values = data.values && (await decodeArray(data.values, Float32Array));
  return { ...data, labels, colours, values };
}

async function loadImage(url) {
  const image = createElement("img", { src: url });
  await image.decode();
  return image;
}

// A page that is opened from disk can't fetch data, so the data is a script that calls this.
globalThis.onObjectsLoaded = (data) => {
  document.currentScript.objectData = data;
};

function loadObjects(stem) {
  const script = createElement("script", { src: `${stem}.js` });
  return new Promise((resolve, reject) => {
    Object.assign(script, { onload: () => resolve(script.objectData), onerror: reject });
    document.head.append(script);
  })
    .finally(() => script.remove())
    .then(decodeObjects);
}

// Return { image, objects, message }. Without the full-size files, `objects` is null.
async function loadSample(index) {
  const { stem } = samples[index];
  let message = "";
  if (stem) {
    try {
      const [image, objects] = await Promise.all([loadImage(`${stem}.0.jpg`), loadObjects(stem)]);
      return { image, objects, message };
    } catch {
      message =
        "The image at full size is in the directory report-images, which is not beside this page.";
    }
  }
  const thumbnail = document.querySelector(`#sample-${index} img`);
  return { image: thumbnail && (await loadImage(thumbnail.src)), objects: null, message };
}

async function openSample(index) {
  currentIndex = index;
  document.getElementById("viewer-name").textContent = samples[index].name;
  if (!viewer.open) {
    viewer.showModal();
    viewport.element.focus();
  }
  viewer.ariaBusy = "true";
  const { image, objects, message } = await loadSample(index);
  if (currentIndex !== index) return; // Another sample was opened during loading.
  viewport.image = image;
  viewport.objects = objects;
  loadMessage = message;
  const channelNames = objects?.channels ?? [];
  channelSelect.replaceChildren(...channelNames.map((name, channel) => new Option(name, channel)));
  channelSelect.hidden = channelNames.length < 2;
  outlinesCheckbox.parentNode.hidden = !objects;
  viewport.selectedLabel = 0;
  viewport.zoomToFit();
  renderDetails();
  viewer.ariaBusy = "false";
}

function formatValue(value) {
  if (typeof value !== "number") return value ?? "–";
  if (Number.isNaN(value)) return "–";
  return String(Math.abs(value) < 1e4 ? Number(value.toPrecision(4)) : Math.round(value));
}

// Return a heading and a definition list of the [name, value] pairs in `entries`.
function createValueList(title, entries) {
  const items = entries.flatMap(([name, value]) => [
    createElement("dt", {}, name),
    createElement("dd", {}, formatValue(value)),
  ]);
  return [createElement("h3", {}, title), createElement("dl", {}, ...items)];
}

// Fill the side panel with the selected object's measurements, or else the image's features.
function renderDetails() {
  const { caption, warning, legend, objectOffset } = samples[currentIndex];
  const elements = [
    createElement("p", {}, caption, " ", createElement("em", {}, warning)),
    createElement("p", {}, loadMessage || legend),
  ];
  if (viewport.selectedLabel) {
    const { columns, values, categories } = viewport.objects;
    const row = viewport.selectedLabel - 1;
    const names = Object.entries(categories).map(([name, column]) => [name, column[row]]);
    const numbers = columns.map((name, index) => [name, values[row * columns.length + index]]);
    const title = `${values ? "Object" : "ROI"} ${viewport.selectedLabel + objectOffset}`;
    elements.push(...createValueList(title, [...names, ...numbers]));
  } else if (viewport.objects) {
    const features = Object.entries(viewport.objects.features);
    const hint = "Drag to move, scroll or pinch to zoom, and click an object.";
    elements.push(createElement("p", {}, hint));
    if (features.length) elements.push(...createValueList("This image", features));
  }
  document.getElementById("viewer-details").replaceChildren(...elements);
}

// The attribute is read directly, because a link in an SVG has no `hash` property.
function getSampleIndex(link) {
  return Number(link.getAttribute("href").slice("#sample-".length));
}

// Open the sample `offset` rows from the current one, in the sorted and filtered sample list.
function openAdjacentSample(offset) {
  const links = document.querySelectorAll('.samples tr:not([hidden]) a[href^="#sample-"]');
  let indices = [...links].map(getSampleIndex);
  if (!indices.includes(currentIndex)) indices = [...samples.keys()];
  openSample(indices.at((indices.indexOf(currentIndex) + offset) % indices.length));
}

const BUTTON_ACTIONS = {
  zoomIn: () => viewport.zoomBy(1.5),
  zoomOut: () => viewport.zoomBy(1 / 1.5),
  fit: () => viewport.zoomToFit(),
  previous: () => openAdjacentSample(-1),
  next: () => openAdjacentSample(1),
  close: () => viewer.close(),
};
const KEY_ACTIONS = {
  ArrowLeft: () => viewport.panBy(40, 0),
  ArrowRight: () => viewport.panBy(-40, 0),
  ArrowUp: () => viewport.panBy(0, 40),
  ArrowDown: () => viewport.panBy(0, -40),
  Enter: () => viewport.selectObject(),
  PageUp: BUTTON_ACTIONS.previous,
  PageDown: BUTTON_ACTIONS.next,
  "+": BUTTON_ACTIONS.zoomIn,
  "=": BUTTON_ACTIONS.zoomIn,
  "-": BUTTON_ACTIONS.zoomOut,
  o: () => outlinesCheckbox.click(),
};

viewer.addEventListener("click", (event) => BUTTON_ACTIONS[event.target.dataset.action]?.());
viewport.element.addEventListener("keydown", (event) => {
  if (event.key in KEY_ACTIONS && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    KEY_ACTIONS[event.key]();
  }
});
outlinesCheckbox.addEventListener("change", () => {
  viewport.showsOutlines = outlinesCheckbox.checked;
  viewport.requestRedraw();
});
channelSelect.addEventListener("change", async () => {
  viewport.image = await loadImage(`${samples[currentIndex].stem}.${channelSelect.value}.jpg`);
  viewport.requestRedraw();
});
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#sample-"]');
  if (link) {
    event.preventDefault();
    openSample(getSampleIndex(link));
  }
});
