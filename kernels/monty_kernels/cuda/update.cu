// A block of threads updates one module's hypotheses about one graph, as in update.py and sampling.py.

// The evidence below which hypotheses go unscored.
__device__ double cutoff_of(const Table& table, const REQUEST& request, const MATCHING_RULES& rules) {
    if (rules.cutoff_kind == SCORE_ALL) return -ENDLESS;
    if (rules.cutoff_kind == ABOVE_NUMBER) return rules.cutoff;
    if (rules.cutoff_kind == ABOVE_SHARE) return request.mlh_evidence * (1 - rules.cutoff);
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

// Move the hypotheses, and add up in GAINS what each channel gives them. Returns how many channels counted.
__device__ int sum_gains(const Table& table, const BeliefRef& ref, const REQUEST& request, Channel& channel) {
    const MATCHING_RULES& rules = ref.rules();
    double cutoff = cutoff_of(table, request, rules);
    int channels = 0;
    for (int k = 0; k <= rules.input_count; k++) {
        channel.load(ref, k);
        if (!channel.is_usable() && !(rules.missing_channel && channel.probe.is_processed)) continue;
        float* gains = &table(k ? MORE : GAINS, 0);
        SHARE_OF(i, table.count) gains[i] = channel.is_usable() ? move_and_score(table, i, channel, rules, cutoff) : WORST;
        if (cutoff > -ENDLESS) level_unscored(table, cutoff, gains);
        SHARE_OF(i, k ? table.count : 0) table(GAINS, i) += gains[i];
        channels++;
    }
    return channels;
}

__device__ void shift_history(const Table& table, int i, float change) {
    table(FIRST_EVIDENCE, i) += change;
    for (int field = HISTORY; field < SCALE; field++) table(field, i) += change;
}

// In a slope, a step's rise counts once for all its channels.
__device__ void discount(const Table& table, int channels, long long now) {
    SHARE_OF(i, table.count) {
        float last = table(table(BORN, i) == now - 1 ? FIRST_EVIDENCE : HISTORY, i);
        shift_history(table, i, (table(EVIDENCE, i) + table(GAINS, i) - last) * (float)(1 - 1.0 / channels));
    }
}

__device__ void add_gains(const Table& table, const MATCHING_RULES& rules) {
    float past = rules.past_weight, present = rules.present_weight;
    bool spares_slopes = rules.faded_slopes && rules.burst_sampling && (past != 1 || present != 1);
    SHARE_OF(i, table.count) {
        float before = table(EVIDENCE, i), gain = table(GAINS, i), evidence = before * past + gain * present;
        table(EVIDENCE, i) = evidence;
        if (spares_slopes) shift_history(table, i, evidence - (before + gain));
    }
}

// Returns the best slope.
__device__ float record_slopes(const Table& table, const REQUEST& request, const MATCHING_RULES& rules) {
    float least_slope = rules.deletion_trigger_slope, best_slope = -ENDLESS;
    float spared_from = rules.spared_share ? request.mlh_evidence * rules.spared_share : ENDLESS;
    SHARE_OF(i, table.count) {
        float evidence = table(EVIDENCE, i), age = request.now - table(BORN, i);
        float before = table(age < WINDOW ? FIRST_EVIDENCE : SCALE - 1, i);
        float slope = (evidence - before) / lesser(age, WINDOW - 1.0f);
        for (int k = lesser(age, WINDOW - 1.0f) - 1; k > 0; k--) table(HISTORY + k, i) = table(HISTORY + k - 1, i);
        table(HISTORY, i) = evidence;
        if (age >= rules.grace_steps - 1 && slope < least_slope && evidence < spared_from) table(BORN, i) = -1;
        best_slope = greater(slope, best_slope);
    }
    return reduce<Greatest>(best_slope);
}

// In the order of the feature scores. Ties go to the nodes learned last.
__device__ Key node_key(const Channel& channel, int lane) {
    return (Key)__float_as_int(channel.feature_score(lane)) << 32 | at<int>(channel.graph.numbers)[lane];
}

// A key that just the wanted number of nodes reach, found a byte at a time.
__device__ Key cut_for(const Channel& channel, int wanted) {
    __shared__ int counts[256];
    Key cut = 0;
    for (int shift = 56; wanted; shift -= 8) {
        __syncthreads();
        SHARE_OF(byte, 256) counts[byte] = 0;
        __syncthreads();
        SHARE_OF(lane, channel.graph.node_count) {
            Key byte = (node_key(channel, lane) ^ cut) >> shift;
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

__device__ void hypothesise(const Table& table, int i, const Channel& channel, int lane, int variant, long long now) {
    const GRAPH& graph = channel.graph;
    auto sensed = channel.probe.variants[variant];
    for (int axis = 0; axis < 3; axis++) {
        Single stored = vec(pose_vector(graph, 0, lane) + axis, graph.block_count * LANES * QUAD);
        table(PLACE + axis, i) = node_value(graph, axis, lane);
        for (int k = 0; k < 3; k++)
            table(ROTATION + 3 * axis + k, i) = dot(stored, {sensed[0][k], sensed[1][k], sensed[2][k]});
    }
    table(EVIDENCE, i) = table(FIRST_EVIDENCE, i) = channel.feature_score(lane);
    table(BORN, i) = now, table(TEST, i) = 0;
}

__device__ void sample(Table& table, const Channel& channel, const REQUEST& request) {
    const GRAPH& graph = channel.graph;
    int variants = channel.probe.is_defined ? DEFINED_VARIANTS : UNDEFINED_VARIANTS;
    int wanted = (int)rint(graph.node_count * lesser(request.share, (double)variants)) / variants;
    Key cut = cut_for(channel, wanted);
    for (int first = 0, taken = 0; taken < wanted; first += THREADS) {
        int lane = first + THREAD;
        bool is_chosen = lane < graph.node_count && node_key(channel, lane) >= cut;
        Rank rank = rank_of(is_chosen);
        for (int variant = 0; is_chosen && variant < variants; variant++)
            hypothesise(table, table.count + variant * wanted + taken + rank.before, channel, lane, variant,
                        request.now);
        taken += rank.total;
    }
    table.count += variants * wanted;
    __syncthreads();
}

// Without bursts, a channel adds hypotheses once. Those from `first` on gain the mean evidence of the `held`.
__device__ void start_channel(const Table& table, int held, int first) {
    double total = 0;
    SHARE_OF(i, held) total += table(EVIDENCE, i);
    total = reduce<Sum>(total);
    SHARE_OF(i, held ? table.count - first : 0) table(EVIDENCE, first + i) += total / held;
    __syncthreads();
}

extern "C" __global__ void update(const MATCHING job) {
    __shared__ Staged own;
    __shared__ Channel channel;
    BeliefRef ref = own_ref(job, job.graph_count);
    const MATCHING_RULES& rules = ref.rules();
    if (!own.load(ref)) return;
    Table table = own.table();
    if (own.remote.is_mirrored && (own.belief.test || rules.refine_pose || rules.check_every)) copy_mirrored(own.mirror(), table);
    if (rules.burst_sampling) delete_marked(table);

    int held = table.count, channels = 0;
    float best_gain = 0, best_slope = -ENDLESS, least = ENDLESS;
    if (held) {
        channels = sum_gains(table, ref, own.request, channel);
        best_gain = table(GAINS, first_greatest(table));
        if (rules.burst_sampling && channels > 1) discount(table, channels, own.request.now);
        add_gains(table, rules);
        if (rules.burst_sampling) best_slope = record_slopes(table, own.request, rules);
    }
    unsigned long long started = own.belief.started;
    bool is_passed_over = own.belief.forgotten || (own.request.has_shortlist && !own.belief.is_listed);
    for (int k = 0; k <= rules.input_count && own.request.share && !is_passed_over; k++) {
        if (is_among(k, started)) continue;
        if (!held || rules.input_count) channel.load(ref, k);  // Otherwise it is still there.
        if (!channel.is_usable()) continue;
        int first = table.count;
        sample(table, channel, own.request);
        if (!rules.burst_sampling) start_channel(table, held, first), started |= 1ull << k;
    }
    SHARE_OF(i, table.count) least = lesser(table(EVIDENCE, i), least);
    least = reduce<Least>(least);
    find_best(table, ref);
    if (THREAD == 0) {
        REMOTE& found = ref.remote();
        found.channels = channels, found.best_gain = best_gain, found.best_slope = best_slope;
        found.least_evidence = least, ref.belief().started = started;
    }
}
