"""Hot paths, in Cython."""
