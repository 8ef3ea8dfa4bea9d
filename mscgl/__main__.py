from mscgl.cli import main

main()
