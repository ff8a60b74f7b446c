"""What every part of `policies` builds on. Nothing here knows a design."""
