"""The settings of version 1 of configs, by section and in order. Stored digests cover them, so they never change."""

_KEYS = {
    "": """version name experiment mode seed epochs batch_size device variant folders objects rotations positions
        scale light distractors motion textures frames agent positioning policy sensing learner learning modules
        supervised scored earlier_stage fixes model pretraining limits plot profile collection""",
    "light": "ambient diffuse direction",
    "motion": "shift turn",
    "frames": "folder condition hfov intrinsics max_depth radius start",
    "agent": "kind position patch patch_offsets view_finder",
    "policy": """name args turn_degrees surface_distance slide alpha pc_alpha max_pc_bias_steps min_general_steps
        min_heading_steps""",
    "sensing": """kind blur depth_noise location_noise pose_noise hsv_noise curvature_noise flip_chance filter
        filter_distance filter_steps filter_changes features feature_noise transforms""",
    "learner": """name args neighbors max_match_distance tolerances weights pose_weights score x_percent_threshold
        object_evidence_threshold path_similarity_threshold pose_similarity_threshold required_symmetry_evidence
        burst_sampling sampling_multiplier burst_steps burst_trigger_slope deletion_trigger_slope spared_share
        grace_steps shortlist refine_pose check_views evidence_threshold vote_evidence_threshold goals
        goal_distance min_steps match_count deciders""",
    "learning": "distance normal_degrees hue log_curvature grid voxel_size voxels max_nodes",
    "fixes": """vote_rotation normal_fit weights curvature_fit unprojection placeholder_normal background_noise
        symmetry_reset no_match_recovery unique_radius majority_label equal_rotation_error uniform_rotations
        hue_wrap grid_blend first_rotation heading_drift stale_messages missing_channel frozen_messages
        flat_poses flat_goals flat_drift""",
    "pretraining": "preset objects settings",
    "limits": "max_total_steps max_matching_steps max_exploratory_steps max_positioning_steps",
    "collection": "steps sensors channels compress torch",
}
RELEASED = {section: keys.split() for section, keys in _KEYS.items()}
