from dp4sql_proxy.cli.main import main

main()
