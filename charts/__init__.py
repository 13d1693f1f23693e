"""Draw an exercise's charts from a submission.

Each module is named after its exercise and defines `draw(submission, output_directory)`.
"""
