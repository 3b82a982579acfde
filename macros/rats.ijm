// The `rats` step on the active RGB image, such as "enhanced" from paper.ijm.
// It leaves the mask "rats nuclei".

white = 160;

run("Select None");
run("Duplicate...", "title=colour");
run("Split Channels");
close("colour (green)");
close("colour (blue)");
selectImage("colour (red)");

// RATS thresholds at the strongest edges. Clipping bright values leaves those of the nuclei.
run("Max...", "value=" + white);
run("Invert");
leaf = floor(minOf(getWidth(), getHeight()) / 5);
run("Robust Automatic Threshold Selection", "noise=25 lambda=3 min=" + leaf);
rename("rats nuclei");
close("colour (red)");
