from hatch_skill_overlay.cli.main import main

main()
