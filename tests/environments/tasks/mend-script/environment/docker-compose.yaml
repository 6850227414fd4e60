services:
  main:
    network_mode: none
    stop_signal: SIGKILL
