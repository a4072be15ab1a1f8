"""What 2D models say of the views: masks, embeddings and object trees."""
