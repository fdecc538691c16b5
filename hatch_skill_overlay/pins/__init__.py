"""Pin a borrowed skill and bound what it may do, in the overlay format of runx."""
