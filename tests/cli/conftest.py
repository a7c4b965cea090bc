from tests.model_folders import *  # noqa: F403 (its fixtures)
