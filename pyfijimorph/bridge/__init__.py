"""All code that handles Java objects: ImageJ, Fiji and Weka, each in a separate process."""
