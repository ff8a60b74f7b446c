"""The sentences of a certificate, made from its parts. `verify` holds exports to them, so released ones stay."""
