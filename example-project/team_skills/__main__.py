"""The command line: `python -m team_skills TICKET TITLE`."""

import argparse

from team_skills import KINDS, branch_name

parser = argparse.ArgumentParser("python -m team_skills", description="Print a branch's name.")
parser.add_argument("ticket", help="the ticket's id, such as SHOP-12")
parser.add_argument("title", help="the ticket's title, in quotes")
parser.add_argument("--kind", choices=KINDS, default="fix", metavar="KIND", help=", ".join(KINDS))
print(branch_name(**vars(parser.parse_args())))
