"""Every warning that a status or a certificate carries. docs/monitoring.md lists the codes and their triggers."""
