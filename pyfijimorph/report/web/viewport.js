// Draws one image with its object outlines, and handles panning, zooming and selection.

const OUTSIDE_LABEL = -1; // The label of pixels that were not measured.
// Colours are 0xAABBGGRR.
const OUTLINE_COLOUR = 0xff50ff00;
const SELECTION_COLOUR = 0x70ffffff;
const OUTSIDE_COLOUR = 0x80000000;
const MAX_ZOOM = 32;
const MAX_CLICK_DISTANCE = 5; // In screen pixels; a longer movement is a drag.
const MAX_SCALE_BAR_WIDTH = 150; // In screen pixels.

// biome-ignore lint/correctness/noUnusedVariables: viewer.js uses it
class Viewport {
  image = null;
  objects = null; // Has size, pixelSize, labels, colours and rings.
  showsOutlines = true;
  selectedLabel = 0;
  zoom = 1;
  // The image coordinates of the viewport's top left corner.
  left = 0;
  top = 0;
  #pointers = new Map();
  #dragDistance = 0;
  #isRedrawPending = false;

  // `element` contains two canvases and the scale bar. `onSelect` runs after each selection.
  constructor(element, onSelect) {
    this.element = element;
    this.onSelect = onSelect;
    [this.imageCanvas, this.overlayCanvas] = element.querySelectorAll("canvas");
    new ResizeObserver(() => this.zoomToFit()).observe(element);
    element.addEventListener("wheel", (event) => {
      event.preventDefault();
      const deltaPixels = event.deltaY * (event.deltaMode ? 30 : 1);
      this.zoomBy(2 ** (-deltaPixels / 300), event.offsetX, event.offsetY);
    });
    element.addEventListener("pointerdown", (event) => {
      element.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
      this.#dragDistance = this.#pointers.size > 1 ? Infinity : 0;
    });
    element.addEventListener("pointermove", (event) => this.#handlePointerMove(event));
    element.addEventListener("pointercancel", (event) => this.#pointers.delete(event.pointerId));
    element.addEventListener("pointerup", (event) => {
      this.#pointers.delete(event.pointerId);
      if (this.#dragDistance < MAX_CLICK_DISTANCE) this.selectObject(event.offsetX, event.offsetY);
    });
  }

  // The image's [width, height].
  get size() {
    return this.objects?.size ?? [this.image?.naturalWidth ?? 1, this.image?.naturalHeight ?? 1];
  }

  zoomToFit() {
    const { clientWidth: width, clientHeight: height } = this.element;
    if (!width || !height) return;
    for (const canvas of [this.imageCanvas, this.overlayCanvas]) {
      Object.assign(canvas, { width, height });
    }
    this.zoom = Math.min(width / this.size[0], height / this.size[1]);
    this.minZoom = this.zoom / 2;
    this.left = (this.size[0] - width / this.zoom) / 2;
    this.top = (this.size[1] - height / this.zoom) / 2;
    this.requestRedraw();
  }

  // Move the image by (dx, dy) screen pixels, keeping the viewport's centre inside the image.
  panBy(dx, dy) {
    const clamp = (origin, imageLength, visibleLength) =>
      Math.min(Math.max(origin, -visibleLength / 2), imageLength - visibleLength / 2);
    const { width, height } = this.overlayCanvas;
    this.left = clamp(this.left - dx / this.zoom, this.size[0], width / this.zoom);
    this.top = clamp(this.top - dy / this.zoom, this.size[1], height / this.zoom);
    this.requestRedraw();
  }

  // Multiply the zoom by `factor`, keeping the screen point (x, y) fixed.
  zoomBy(factor, x = this.overlayCanvas.width / 2, y = this.overlayCanvas.height / 2) {
    const zoom = Math.min(Math.max(this.zoom * factor, this.minZoom), MAX_ZOOM);
    this.left += x / this.zoom - x / zoom;
    this.top += y / this.zoom - y / zoom;
    this.zoom = zoom;
    this.panBy(0, 0);
  }

  // Select the object at the screen point (x, y), or clear the selection if there is none.
  selectObject(x = this.overlayCanvas.width / 2, y = this.overlayCanvas.height / 2) {
    const column = Math.floor(this.left + x / this.zoom);
    const row = Math.floor(this.top + y / this.zoom);
    const isInside = this.objects && column >= 0 && column < this.size[0];
    const label = isInside ? (this.objects.labels[row * this.size[0] + column] ?? 0) : 0;
    this.selectedLabel = Math.max(label, 0);
    this.onSelect();
    this.requestRedraw();
  }

  requestRedraw() {
    if (this.#isRedrawPending) return;
    this.#isRedrawPending = true;
    requestAnimationFrame(() => {
      this.#isRedrawPending = false;
      this.#drawImage();
      this.#drawOutlines();
      this.#drawScaleBar();
    });
  }

  // One pointer pans, and two pinch to zoom.
  #handlePointerMove(event) {
    const previous = this.#pointers.get(event.pointerId);
    if (!previous) return;
    const current = [event.offsetX, event.offsetY];
    const anchor = [...this.#pointers.values()].find((point) => point !== previous);
    this.#pointers.set(event.pointerId, current);
    const dx = current[0] - previous[0];
    const dy = current[1] - previous[1];
    this.#dragDistance += Math.hypot(dx, dy);
    if (anchor) {
      const getDistance = ([x, y]) => Math.hypot(x - anchor[0], y - anchor[1]) || 1;
      this.zoomBy(getDistance(current) / getDistance(previous), ...anchor);
    } else {
      this.panBy(dx, dy);
    }
  }

  #drawImage() {
    const context = this.imageCanvas.getContext("2d");
    context.reset();
    context.imageSmoothingEnabled = this.zoom < 4;
    context.scale(this.zoom, this.zoom);
    if (this.image) context.drawImage(this.image, -this.left, -this.top, ...this.size);
  }

  // An outline is drawn where adjacent screen pixels have different labels. The time per frame is
  // therefore independent of the object count, and outlines are one pixel wide at any zoom.
  #drawOutlines() {
    const context = this.overlayCanvas.getContext("2d");
    context.reset();
    if (!this.objects || !this.showsOutlines) return;
    const { width, height } = this.overlayCanvas;
    const { labels, colours, rings } = this.objects;
    if (this.frame?.width !== width || this.frame.height !== height) {
      this.frame = context.createImageData(width, height);
    }
    const pixels = new Uint32Array(this.frame.data.buffer).fill(0);
    const getScreenRange = (origin, imageLength, screenLength) => [
      Math.max(Math.ceil(-origin * this.zoom), 0),
      Math.min(Math.floor((imageLength - origin) * this.zoom), screenLength),
    ];
    const [startX, endX] = getScreenRange(this.left, this.size[0], width);
    const [startY, endY] = getScreenRange(this.top, this.size[1], height);
    const columns = new Int32Array(width).map((_, x) => this.left + (x + 0.5) / this.zoom);
    const labelsAbove = new Int32Array(width);
    const selectedLabel = this.selectedLabel;
    for (let y = startY; y < endY; y++) {
      const rowOffset = Math.floor(this.top + (y + 0.5) / this.zoom) * this.size[0];
      for (let x = startX, leftLabel = 0; x < endX; x++) {
        const label = labels[rowOffset + columns[x]];
        const neighbour = label === leftLabel ? labelsAbove[x] : leftLabel;
        const outlineLabel = label > 0 ? label : neighbour;
        if (label !== neighbour && outlineLabel > 0) {
          pixels[y * width + x] = colours?.[outlineLabel - 1] ?? OUTLINE_COLOUR;
        } else if (label === OUTSIDE_LABEL) {
          pixels[y * width + x] = OUTSIDE_COLOUR;
        } else if (selectedLabel && label === selectedLabel) {
          pixels[y * width + x] = SELECTION_COLOUR;
        }
        labelsAbove[x] = label;
        leftLabel = label;
      }
    }
    context.putImageData(this.frame, 0, 0);
    Object.assign(context, { strokeStyle: "#ffe600", lineWidth: 2 });
    for (const [x, y, radius] of rings) {
      const centre = [(x - this.left) * this.zoom, (y - this.top) * this.zoom];
      context.beginPath();
      context.arc(...centre, radius * this.zoom + 6, 0, 2 * Math.PI);
      context.stroke();
    }
  }

  #drawScaleBar() {
    const bar = this.element.querySelector("#scale-bar");
    bar.hidden = !this.objects; // The scale of a thumbnail is unknown.
    const screenPixelSize = (this.objects?.pixelSize ?? 1) / this.zoom;
    const maxLength = MAX_SCALE_BAR_WIDTH * screenPixelSize;
    const decade = 10 ** Math.floor(Math.log10(maxLength));
    const length = decade * [5, 2, 1].find((multiple) => multiple * decade <= maxLength);
    bar.style.width = `${length / screenPixelSize}px`;
    bar.textContent = `${Number(length.toPrecision(1))} ${this.objects?.pixelSize ? "µm" : "px"}`;
  }
}
