"""The records that client and server exchange."""
