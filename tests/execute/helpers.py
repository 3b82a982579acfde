"""Functions that inspect an output directory."""

RESULT_FILES = ("features.csv", "particles.csv", "metrics.csv", "predictions.csv", "features.arff")


def read_result_files(output_directory):
    return {name: (output_directory / name).read_bytes() for name in RESULT_FILES}


def list_cached_results(output_directory):
    return list((output_directory / ".pyfijimorph" / "cache").glob("*.zip"))
