"""How well raters agree, from a file, a table or an array.

`agreement` leads. `load` reads the source's columns, a `RatingsLayout` turns them into a
`RatingSet`, and the coefficients that suit it are returned as an `Agreement`.
"""
