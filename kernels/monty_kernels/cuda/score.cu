// One thread moves and scores one hypothesis, as in scoring.py, neighbors.py, features.py and pairs.py.

constexpr int SIEVE = 10;  // Closenesses that a pass over a list holds in registers.

__device__ float node_value(const GRAPH& graph, int row, int lane) {
    return at<float>(graph.nodes)[row * graph.block_count * LANES + lane];
}

__device__ Single node_location(const GRAPH& graph, int lane) {
    return vec(at<float>(graph.nodes) + lane, graph.block_count * LANES);
}

// A pose vector, and after it 1 if the pose is fully defined.
__device__ const float* pose_vector(const GRAPH& graph, int which, int lane) {
    return at<float>(graph.poses) + (which * graph.block_count * LANES + lane) * QUAD;
}

// A percept, and the graph that it is matched against. It lives in shared memory.
struct Channel {
    GRAPH graph;
    PROBE probe;

    __device__ void load(const BeliefRef& ref, int k) {
        stage(graph, ref.layout(k));
        stage(probe, ref.probe(k), sizeof(PROBE) - sizeof(probe.terms) + graph.feature_count * sizeof(probe.terms[0]));
    }
    __device__ bool is_usable() const { return probe.is_processed && graph.node_count > 0; }

    __device__ float feature_score(int lane) const {
        float score = 0;
        for (int k = 0; k < graph.feature_count; k++) {
            const float* terms = probe.terms[k];
            float gap = fabsf(node_value(graph, FEATURES + k, lane) - terms[SENSED]);
            gap = lesser(gap, fabsf(terms[PERIOD] - gap));
            score = fmaf(greater(fmaf(gap, terms[SLOPE], 1), 0.0f), terms[WEIGHT], score);
        }
        return score;
    }
};

// The nodes that the cell of a place lists.
struct Candidates {
    const GRAPH& graph;
    Single place;
    int limit;  // The bits of the squared reach.
    int start, end;

    __device__ Candidates(const GRAPH& graph, Single place, float reach)
        : graph(graph), place(place), limit(__float_as_int(reach * reach)) {
        float per_metre = 1 / graph.cell_size;
        auto cell = [&](float x, int axis) {
            return (int)lesser(greater(x * per_metre, 0.0f), graph.cells[axis] - 1.0f);
        };
        int home = (cell(place.x, 0) * graph.cells[1] + cell(place.y, 1)) * graph.cells[2] + cell(place.z, 2);
        start = at<int>(graph.starts)[home], end = at<int>(graph.starts)[home + 1];
    }

    // Calls `visit(lane, offset, closeness)` for each.
    template <class Visit> __device__ void for_each(Visit visit) const {
        for (int entry = start, lane = 0; entry < end; entry++) {
            lane += at<unsigned short>(graph.entries)[entry];
            Single offset = node_location(graph, lane) - place;
            visit(lane, offset, limit - __float_as_int(dot(offset, offset)));
        }
    }
};

// That of the last of the nearest nodes, or 1 where fewer are within reach.
__device__ int least_closeness(const Candidates& candidates, int neighbors) {
    int cut = candidates.end - candidates.start > neighbors ? 0x7FFFFFFF : 1;
    for (int wanted = neighbors; wanted > 0 && cut > 1; wanted -= SIEVE) {
        int held[SIEVE];
        for (int k = 0; k < SIEVE; k++) held[k] = 1;
        wanted = neighbors;
        candidates.for_each([&](int, Single, int closeness) {
            wanted -= closeness >= cut;
            int key = closeness >= cut ? 0 : closeness;
            for (int k = 0; k < SIEVE; k++) {
                int passed = lesser(held[k], key);
                held[k] = greater(held[k], key), key = passed;
            }
        });
        for (int k = 0; k < SIEVE; k++) cut = k < wanted ? lesser(cut, held[k]) : cut;
    }
    return cut;
}

// A hypothesis with less evidence than the cutoff is only moved.
__device__ float move_and_score(const Table& table, int i, const Channel& channel, const MATCHING_RULES& rules,
                                double cutoff) {
    const GRAPH& graph = channel.graph;
    const PROBE& probe = channel.probe;
    Single a = table.triple(ROTATION, i), b = table.triple(ROTATION + 3, i), c = table.triple(ROTATION + 6, i);
    auto turned = [&](const float* v) { return Single{dot(a, vec(v)), dot(b, vec(v)), dot(c, vec(v))}; };
    Single place = table.triple(PLACE, i) + turned(probe.displacement);
    Single normal = turned(probe.normal), direction = turned(probe.direction);
    table(PLACE, i) = place.x, table(PLACE + 1, i) = place.y, table(PLACE + 2, i) = place.z;
    if (table(EVIDENCE, i) < cutoff) return WORST;

    float reach = rules.max_match_distance, best = WORST;
    Candidates candidates(graph, place, reach);
    int cut = least_closeness(candidates, rules.neighbors);
    candidates.for_each([&](int lane, Single offset, int closeness) {
        float left = fmaf(fabsf(dot(offset, normal)), -probe.flatness, reach);
        if (closeness < cut || !(dot(offset, offset) < left * fabsf(left))) return;
        const float* stored = pose_vector(graph, 0, lane);
        float half_turn = lesser(greater(fmaf(dot(vec(stored), normal), -0.5f, 0.5f), 0.0f), 1.0f);
        float score = fmaf(0.5f - sqrtf(half_turn), probe.pose_weights[0], channel.feature_score(lane));
        if (probe.is_defined) {
            float cosine = dot(vec(pose_vector(graph, 1, lane)), direction), sine = 1 - cosine * cosine;
            score = fmaf((0.5f - sqrtf(sine > probe.least_sine ? sine : 0)) * stored[3], probe.pose_weights[1], score);
        }
        best = greater(score, best);
    });
    return best;
}
