"""Arrays as overlays, feature maps and contact sheets."""
