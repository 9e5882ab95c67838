from dellk.cli.main import main

main()
