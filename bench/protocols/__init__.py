"""Named, versioned scoring rules: what is asked, against which truth, averaged how."""
