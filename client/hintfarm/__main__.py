from hintfarm_cli import main

main()
