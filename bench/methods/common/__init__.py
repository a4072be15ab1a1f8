"""What several methods share. Give these the Gaussians on the device that should do the work."""
