"""Open3D's global registration as a recogniser: FPFH, RANSAC and ICP against each object, and the best fit wins.

The radii, the checkers and RANSAC's limits follow Open3D's tutorial, in proportion to the voxel. It uses no colour.
"""

import numpy as np
import open3d

from monty_sim.frames.recognition import Recognition

VOXEL = 0.005
SAMPLES = 50_000
pipeline, Search = open3d.pipelines.registration, open3d.geometry.KDTreeSearchParamHybrid


def _features(cloud):
    return pipeline.compute_fpfh_feature(cloud, Search(5 * VOXEL, 100))


def prepare(mesh):
    """A coarse cloud with its features, and a dense one for ICP. Normals are fitted as a frame's are, and point out."""
    vectors = (
        open3d.utility.Vector3dVector(mesh.vertices.astype(float)),
        open3d.utility.Vector3iVector(mesh.faces.copy()),
    )
    dense = open3d.geometry.TriangleMesh(*vectors).sample_points_uniformly(SAMPLES, use_triangle_normal=True)
    coarse = dense.voxel_down_sample(VOXEL)
    coarse.estimate_normals(Search(2 * VOXEL, 30))
    return coarse, _features(coarse), dense.voxel_down_sample(VOXEL / 2).normalize_normals()


def _fit(seen, features, model):
    """From the frame to the model, of which only a part is seen. The fit is a truncated squared error."""
    coarse, known, dense = model
    checkers = [
        pipeline.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        pipeline.CorrespondenceCheckerBasedOnDistance(1.5 * VOXEL),
    ]
    by_points, limits = (
        pipeline.TransformationEstimationPointToPoint(),
        pipeline.RANSACConvergenceCriteria(100_000, 0.999),
    )
    result = pipeline.registration_ransac_based_on_feature_matching(
        seen, coarse, features, known, True, 1.5 * VOXEL, by_points, 3, checkers, limits
    )
    for reach in (2 * VOXEL, VOXEL):
        by_planes = pipeline.TransformationEstimationPointToPlane()
        result = pipeline.registration_icp(seen, dense, reach, result.transformation, by_planes)
    return result.fitness * (1 - (result.inlier_rmse / VOXEL) ** 2), np.linalg.inv(result.transformation)


def fits(frame, mask, models):
    """An answer for each of the models, the best first."""
    rows, columns = np.nonzero(mask & (frame.depth > 0))
    rays = np.column_stack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(frame.intrinsics).T
    seen = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(rays * frame.depth[rows, columns, None]))
    seen, _ = seen.voxel_down_sample(VOXEL).remove_statistical_outlier(20, 2.0)
    seen.estimate_normals(Search(2 * VOXEL, 30))
    seen.orient_normals_towards_camera_location()
    features, answers = _features(seen), []
    for name, model in models.items():
        score, pose = _fit(seen, features, model)
        answers.append(Recognition(name, pose[:3, :3], pose[:3, 3], score, mask))
    return sorted(answers, key=lambda answer: -answer.evidence)
