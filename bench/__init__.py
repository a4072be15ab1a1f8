"""splatbench: a benchmark harness for 3D Gaussian segmentation."""
