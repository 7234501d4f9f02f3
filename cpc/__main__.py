from cpc.cli import main

main()
