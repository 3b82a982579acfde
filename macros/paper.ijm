// The `paper` recipe on the active RGB image, in Fiji's own window.
// It leaves the windows "enhanced" and "nuclei", and the 16 features in the Summary table.
// Its argument, or else the file that you pick, is the .model whose first class is nuclei.

model = getArgument();
if (model == "") model = File.openDialog("Choose the pixel model");

enhanceImage();
segmentNuclei(model);
measureNuclei();

function enhanceImage() {
    run("Select None");
    run("Duplicate...", "title=colour");
    run("Set Scale...", "distance=0 known=0 unit=pixel");  // ImageJ treats print dpi as a calibration
    run("Enhance Local Contrast (CLAHE)", "blocksize=127 histogram=256 maximum=3 mask=*None* fast_(less_accurate)");

    // The bilateral filter takes one 8-bit channel at a time.
    run("Split Channels");
    channels = newArray("red", "green", "blue");
    for (i = 0; i < channels.length; i++) {
        selectImage("colour (" + channels[i] + ")");
        run("Bilateral Filter", "spatial=3 range=50");
        rename(channels[i]);
        close("colour (" + channels[i] + ")");
    }
    run("Merge Channels...", "c1=red c2=green c3=blue");
    rename("enhanced");
}

function segmentNuclei(model) {
    run("Trainable Weka Segmentation");
    while (!startsWith(getTitle(), "Trainable Weka Segmentation")) wait(200);
    plugin = getTitle();
    wait(1000);  // its window is still laying itself out
    call("trainableSegmentation.Weka_Segmentation.loadClassifier", model);
    call("trainableSegmentation.Weka_Segmentation.getResult");
    while (!isOpen("Classified image")) wait(200);
    selectImage("Classified image");
    rename("nuclei");
    setThreshold(0, 0);
    setOption("BlackBackground", true);
    run("Convert to Mask");
    close(plugin);
}

function measureNuclei() {
    selectImage("nuclei");
    run("Set Measurements...", "area perimeter fit shape feret's integrated redirect=enhanced decimal=3");
    setThreshold(255, 255);
    run("Analyze Particles...", "size=30-Infinity pixel display summarize");
    run("Set Measurements...", "area perimeter fit shape feret's integrated redirect=None decimal=3");
}
