"""Task folders, and the streams that hold them."""
