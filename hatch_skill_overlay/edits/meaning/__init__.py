"""Judge a merged text: does the edit still mean there what it meant where it was made?"""
