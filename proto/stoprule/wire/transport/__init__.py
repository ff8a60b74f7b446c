"""What the two ends of a gRPC connection must agree on."""
