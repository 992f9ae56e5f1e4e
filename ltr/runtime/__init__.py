"""What any part needs of Python and the machine: arrays, compiled loops, processes and progress."""
