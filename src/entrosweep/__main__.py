from entrosweep.cli import main

main()
