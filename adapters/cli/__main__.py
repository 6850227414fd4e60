from germline.adapters.cli import main

main()
