"""Running a policy on made-up rewards."""
