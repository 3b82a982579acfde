"""What a job stores on disk: its output directory, its run record and its classifier."""
