"""Transfer modes, and the copy operations that are built from them."""
