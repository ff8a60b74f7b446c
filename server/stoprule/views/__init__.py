"""What people are told of an experiment, as plain functions of its status. The command line and the page lay it out."""
