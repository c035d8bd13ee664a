from hpcuq.cli import main

main()
