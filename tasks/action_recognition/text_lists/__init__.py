"""Lists of one video a line, without a header: finding them, their videos and their classes."""
