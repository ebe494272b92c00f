"""What is measured in a state: tips and their paths, contours, electrodes and action potentials."""
