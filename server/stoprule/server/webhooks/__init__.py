"""Delivering webhooks from the outbox that `runtime.notices` fills."""
