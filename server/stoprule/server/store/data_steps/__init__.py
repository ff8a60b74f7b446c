"""The steps of migrations that rewrite rows. Nothing outside this folder knows how an old format held its data."""
