"""What several of the published algorithms share."""
