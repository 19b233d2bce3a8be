from hintfarm._cli import main

main()
