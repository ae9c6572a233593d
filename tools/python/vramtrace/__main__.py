from vramtrace_command import main

main()
