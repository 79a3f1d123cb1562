"""From files, a frame or the store to a `Sample`."""
