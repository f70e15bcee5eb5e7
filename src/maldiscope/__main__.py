from maldiscope.cli import main

main()
