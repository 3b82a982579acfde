// SIOX on the active RGB image, such as "enhanced" from paper.ijm. It leaves the mask "siox nuclei".
// The plugin takes seeds only from the mouse. So draw them once in its window, and use
// "Save segmentator" there; this macro applies that file to any image.

#@ File (label="Segmentator") segmentator

run("Select None");
setOption("BlackBackground", true); // or an older plugin inverts its mask
run("Apply saved SIOX segmentator", "siox=[" + segmentator + "]");
selectImage("Segmented stack");
rename("siox nuclei");
setThreshold(255, 255);
run("Convert to Mask");
