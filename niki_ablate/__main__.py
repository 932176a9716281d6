from niki_ablate.cli import main

main()
