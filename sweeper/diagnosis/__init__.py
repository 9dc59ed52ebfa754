"""Why a training is slow and what would help, from measurements alone."""
