"""What every report is made of, and how it becomes terminal text, a page or JSON."""
