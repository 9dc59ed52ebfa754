"""One job in a supervised child process. torch is imported only from `fork_server` on."""
