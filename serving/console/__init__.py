"""What the console shows: a function for each of its calls, and in `static/` the pages that draw their answers.

Nothing here writes. Answers are plain data, with times in microseconds.
"""
