// A block of threads updates one module's hypotheses about one graph, as in update.py and sampling.py.

// The evidence below which hypotheses go unscored.
__device__ double cutoff_of(const Table& table, const ORDER& order, const MATCHING_RULES& rules) {
    if (rules.cutoff_kind == ABOVE_NUMBER) return rules.cutoff;
    if (rules.cutoff_kind == ABOVE_SHARE) return order.mlh_evidence * (1 - rules.cutoff);
    double low = ENDLESS, high = -ENDLESS, total = 0;
    SHARE_OF(i, table.count) {
        double value = table(EVIDENCE, i);
        low = lesser(low, value), high = greater(high, value), total += value;
    }
    if (rules.cutoff_kind == ABOVE_MEAN) return reduce<Sum>(total) / table.count;
    low = reduce<Least>(low), high = reduce<Greatest>(high);
    for (int round = 0; round < 48; round++) {
        double middle = (low + high) / 2;
        int above = 0;
        SHARE_OF(i, table.count) above += table(EVIDENCE, i) >= middle;
        (2 * reduce<Sum>(above) >= table.count ? low : high) = middle;
    }
    return low;
}

__device__ void level_unscored(const Table& table, double cutoff, float* gains) {
    float least = ENDLESS;
    SHARE_OF(i, table.count) if (table(EVIDENCE, i) >= cutoff) least = lesser(least, gains[i]);
    least = reduce<Least>(least);
    SHARE_OF(i, table.count) if (table(EVIDENCE, i) < cutoff) gains[i] = least < ENDLESS ? greater(least, 0.0f) : 0;
}

// Answers the best slope.
__device__ float credit(const Table& table, const float* gains, const ORDER& order, const MATCHING_RULES& rules) {
    float doomed_below = rules.burst_sampling ? rules.deletion_trigger_slope : -ENDLESS, best_slope = -ENDLESS;
    float spared_from = rules.spared_share ? order.mlh_evidence * rules.spared_share : ENDLESS;
    SHARE_OF(i, table.count) {
        float evidence = table(EVIDENCE, i) + gains[i], age = order.now - table(BORN, i);
        float before = table(age < WINDOW ? FIRST_EVIDENCE : HISTORY + (order.now + 1) % WINDOW, i);
        float slope = (evidence - before) / lesser(age, WINDOW - 1.0f);
        table(EVIDENCE, i) = table(HISTORY + order.now % WINDOW, i) = evidence;
        if (age >= GRACE - 1 && slope < doomed_below && evidence < spared_from) table(BORN, i) = -1;
        best_slope = greater(slope, best_slope);
    }
    return reduce<Greatest>(best_slope);
}

// In the order of the feature scores. Ties go to the nodes learned last.
__device__ Key node_key(const GRAPH& graph, const ORDER& order, int lane) {
    return (Key)__float_as_int(feature_score(graph, order, lane)) << 32 | at<int>(graph.numbers)[lane];
}

// A key that just the wanted number of nodes reach, found a byte at a time.
__device__ Key cut_for(const GRAPH& graph, const ORDER& order, int wanted) {
    __shared__ int counts[256];
    Key cut = 0;
    for (int shift = 56; wanted; shift -= 8) {
        __syncthreads();
        SHARE_OF(byte, 256) counts[byte] = 0;
        __syncthreads();
        SHARE_OF(lane, graph.node_count) {
            Key byte = (node_key(graph, order, lane) ^ cut) >> shift;
            if (byte < 256) atomicAdd(&counts[byte], 1);
        }
        __syncthreads();
        int byte = 255;
        while (counts[byte] < wanted) wanted -= counts[byte--];
        cut |= (Key)byte << shift;
        if (counts[byte] == wanted) break;
    }
    return cut;
}

__device__ void hypothesise(const Table& table, int i, const GRAPH& graph, int lane, const ORDER& order, int variant) {
    auto sensed = order.variants[variant];
    for (int axis = 0; axis < 3; axis++) {
        Single stored = vec(pose_vector(graph, 0, lane) + axis, graph.block_count * LANES * QUAD);
        table(PLACE + axis, i) = node_value(graph, axis, lane);
        for (int k = 0; k < 3; k++)
            table(ROTATION + 3 * axis + k, i) = dot(stored, {sensed[0][k], sensed[1][k], sensed[2][k]});
    }
    table(EVIDENCE, i) = table(FIRST_EVIDENCE, i) = feature_score(graph, order, lane);
    table(BORN, i) = order.now, table(TEST, i) = 0;
}

__device__ void sample(Table& table, const GRAPH& graph, const ORDER& order) {
    int variants = order.is_defined ? DEFINED_VARIANTS : UNDEFINED_VARIANTS;
    int wanted = (int)rint(graph.node_count * lesser(order.share, (double)variants)) / variants;
    Key cut = cut_for(graph, order, wanted);
    for (int first = 0, taken = 0; taken < wanted; first += THREADS) {
        int lane = first + THREAD;
        bool is_chosen = lane < graph.node_count && node_key(graph, order, lane) >= cut;
        Rank rank = rank_of(is_chosen);
        for (int variant = 0; is_chosen && variant < variants; variant++)
            hypothesise(table, table.count + variant * wanted + taken + rank.before, graph, lane, order, variant);
        taken += rank.total;
    }
    table.count += variants * wanted;
    __syncthreads();
}

extern "C" __global__ void update(const MATCHING job) {
    __shared__ Staged own;
    __shared__ GRAPH graph;
    Seat seat = own_seat(job, job.graph_count);
    if (!own.load(seat)) return;
    stage(graph, seat.layout());
    Table table = own.table();
    if (own.remote.is_mirrored && (own.belief.test || job.rules.refine_pose)) copy_mirrored(own.mirror(), table);
    delete_doomed(table);

    REMOTE found = {own.remote.table, false, table.count > 0, -ENDLESS, 0, ENDLESS};
    if (table.count) {
        float* gains = &table(ROWS, 0);
        SHARE_OF(i, table.count) gains[i] = move_and_score(table, i, graph, own.order, job.rules);
        if (job.rules.cutoff_kind != SCORE_ALL) level_unscored(table, cutoff_of(table, own.order, job.rules), gains);
        found.best_gain = gains[first_greatest(table)];
        found.best_slope = credit(table, gains, own.order, job.rules);
    }
    if (!own.belief.forgotten) sample(table, graph, own.order);
    SHARE_OF(i, table.count) found.least_evidence = lesser(table(EVIDENCE, i), found.least_evidence);
    found.least_evidence = reduce<Least>(found.least_evidence);
    find_best(table, seat.belief());
    if (THREAD == 0) seat.remote() = found;
}
