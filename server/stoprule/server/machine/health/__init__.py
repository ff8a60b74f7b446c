"""Every warning that a status or a certificate carries. docs/warnings.md lists the codes."""
