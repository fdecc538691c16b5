"""Pin a borrowed skill's content, and limit what the skill may do, in a file called `X.yaml`."""
