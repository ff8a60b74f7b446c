"""The state machine of one experiment. Every call comes in through `engine`.

It has no clock: `now` comes in as nanoseconds since 1970. Every call checks its input before it changes anything, so
a refusal leaves no trace.
"""
