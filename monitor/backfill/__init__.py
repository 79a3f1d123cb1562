"""Loads history into the store, so that each decision counts once however often it is loaded.

The store keeps a *mark* (`LoadedFile`) for each source that it has counted: a digest by which the
source is known again, and how many of its records were read. `load_file` and `load_table` work out
what is new in a source, a `Draft` counts that, and the `Loader` commits the draft together with its
marks. `load_sources` leads all this, and `fill_gaps` is the way around it for what the store lacks.
"""
