"""Which skills and files a source has, and which are left out."""
