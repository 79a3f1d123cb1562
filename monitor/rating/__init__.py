"""How well raters agree, from a file, a table or an array."""
