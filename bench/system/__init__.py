"""Files, processes, seeds and notation: nothing here knows of images."""
