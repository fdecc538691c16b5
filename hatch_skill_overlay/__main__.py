from hatch_skill_overlay.cli.start import main

main()
