"""One file for each form that labelled images come in. `layouts` tells which form a path holds."""
