from tests.support.sources import bench

__all__ = ["bench"]
