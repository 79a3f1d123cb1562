"""How well raters agree, from a file, a table or an array.

`agreement.agreement` leads. `loading` reads the source's columns, and `layout` turns them into a
`ratings.RatingSet`, with `roles` to find the columns that hold no ratings and `cells` to read the
others. `estimates` chooses the coefficients, and `result` holds what is returned.
"""
