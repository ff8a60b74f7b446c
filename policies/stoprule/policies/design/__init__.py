"""What an experiment asks: its goal, its reward model, and the limits on its shares."""
