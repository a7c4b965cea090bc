"""The public calls: a study from its options to its report, and its export."""

import bench.families  # noqa: F401 (registers the parameter types, which study files and stored trials need)
