"""ScanNet v2, with 20 or 200 classes."""
