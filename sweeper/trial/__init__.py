"""One job in a supervised child process. Only `child` and `fork_server` import torch."""
