"""Compare a lesson with the skills that someone has, and put it in the right place."""
