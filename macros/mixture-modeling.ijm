// The `mixture_modeling` step on the active RGB image, such as "enhanced" from paper.ijm.
// It leaves the mask "mixture nuclei". The plugin is not part of Fiji: install its jar first.

white = 200;
maxPixels = 50000;  // the plugin finds no fit if the histogram counts are large

command = findPluginCommand();
width = getWidth();
height = getHeight();

// The red level of each tissue pixel, and 256 for the background.
levels = newArray(width * height);
tissueCount = 0;
for (i = 0; i < levels.length; i++) {
    rgb = getPixel(i % width, floor(i / width));
    red = (rgb >> 16) & 255;
    levels[i] = 256;
    if (round((red + ((rgb >> 8) & 255) + (rgb & 255)) / 3) <= white) {
        levels[i] = red;
        tissueCount++;
    }
}
if (tissueCount == 0) exit("The image contains no tissue.");

// The plugin gets a uniform sample of the tissue pixels, as a one-row image.
sorted = Array.sort(Array.copy(levels));
stride = Math.ceil(tissueCount / maxPixels);
count = Math.ceil(tissueCount / stride);
newImage("tissue", "8-bit black", count, 1, 1);
for (i = 0; i < count; i++) setPixel(i, 0, sorted[i * stride]);
run(command);
selectImage("Threshold");
threshold = 0;
for (i = 0; i < count; i++)
    if (getPixel(i, 0) == 0) threshold = sorted[i * stride];
close("Threshold");
close("tissue");
if (threshold == 0) exit("Mixture Modeling could not fit two Gaussians to the histogram.");

newImage("mixture nuclei", "8-bit black", width, height, 1);
for (i = 0; i < levels.length; i++)
    if (levels[i] <= threshold) setPixel(i % width, floor(i / width), 255);
updateDisplay();

// The plugin's menu name depends on how it was installed.
function findPluginCommand() {
    List.setCommands;
    List.toArrays(names, classes);
    for (i = 0; i < names.length; i++)
        if (startsWith(classes[i], "MixtureModeling_")) return names[i];
    exit("The Mixture Modeling plugin is not installed.");
}
