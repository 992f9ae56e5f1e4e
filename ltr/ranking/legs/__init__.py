"""The ways of recalling candidates. To add one, write a class that fits `leg.Leg`."""
