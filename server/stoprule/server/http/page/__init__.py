"""The read-only status page: HTML and SVG made on the server, with a stylesheet and a script that refreshes it."""
