from monty_sim.cli import main

main()
