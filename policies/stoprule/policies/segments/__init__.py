"""The figures within every segment, and the checks on them. No answer rests on these figures."""
