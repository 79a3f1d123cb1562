"""Loads history into the store, so that each decision counts once however often it is loaded.

The store keeps a *mark* (`LoadedFile`) for each source that it has counted: a digest by which the
source is known again, and how many of its records were read. `recognition` makes the digests,
`files` and `tables` work out what is new in a source, a `Draft` counts that, and the `Loader`
commits the draft together with its marks. `loading.load` leads all this, and `filling.fill` is the
way around it for what the store lacks.
"""
